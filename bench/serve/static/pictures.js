// A photo, or a cell in its surroundings, as SVG in the photo's own pixels. The browser does the cutting and scaling.

import { boxOf, isAnswered, NOT_A_CELL } from "./cells.js";
import { element, svgElement } from "./dom.js";

const addresses = new Map(); // by photo
const loaders = new WeakMap(); // by picture

// A picture is fetched only once it is near the screen: a count may have thousands of cells.
const nearScreen = new IntersectionObserver((entries) => {
  for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
    nearScreen.unobserve(target);
    loaders.get(target)();
  }
}, { rootMargin: "400px" });

export function forgetPicturesBut(photos) {
  const ids = new Set(photos.map((photo) => photo.id));
  for (const [id, address] of addresses) {
    if (ids.has(id)) continue;
    addresses.delete(id);
    address.then(URL.revokeObjectURL, () => {});
  }
}

export const colourStyle = (model, label) => `--colour: ${model.colours[model.classes.indexOf(label)] ?? "#777"}`;

export function swatch(model, [label, number]) {
  return element("span", { className: "swatch", style: colourStyle(model, label) }, `${label} ${number}`);
}

export const wholePhoto = (count, photo, cells) => picture(count, photo, [0, 0, ...photo.size], cells);

/** `reach` is the picture's side, in sides of the cell. */
export function closeUp(count, photo, cell, reach) {
  if (!cell.box) return wholePhoto(count, photo, []);
  const [x1, y1, x2, y2] = cell.box, side = reach * Math.max(x2 - x1, y2 - y1, 1);
  const within = (middle, length) =>
    Math.max(Math.min(middle - side / 2, length - side), Math.min(0, (length - side) / 2));
  const corner = [within((x1 + x2) / 2, photo.size[0]), within((y1 + y2) / 2, photo.size[1])];
  return picture(count, photo, [...corner, side, side], [cell]);
}

function picture(count, photo, view, cells) {
  const image = svgElement("image", { width: photo.size[0], height: photo.size[1], preserveAspectRatio: "none" });
  const svg = svgElement(
    "svg",
    { viewBox: view.join(" ") },
    image,
    ...cells.map((cell) => outline(count, photo, cell)),
  );
  const load = async () => {
    if (!addresses.has(photo.id)) addresses.set(photo.id, count.picture(photo).then(URL.createObjectURL));
    try {
      image.setAttribute("href", await addresses.get(photo.id));
      if (count.problems.has("picture")) count.report("picture", null);
    } catch (error) {
      addresses.delete(photo.id);
      if (svg.isConnected) count.report("picture", `A picture cannot be shown. ${error.message}`);
      setTimeout(() => svg.isConnected && nearScreen.observe(svg), 3000);
    }
  };
  loaders.set(svg, load);
  if (addresses.has(photo.id)) load();
  else nearScreen.observe(svg);
  return svg;
}

function outline(count, photo, cell) {
  const [x, y, x2, y2] = boxOf(cell, photo), style = colourStyle(count.model, cell.label);
  const kind = cell.label === NOT_A_CELL ? "rejected" : isAnswered(cell, photo) ? "answered" : "";
  return svgElement("rect", { x, y, width: x2 - x, height: y2 - y, class: kind, style });
}
