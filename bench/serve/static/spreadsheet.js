// An .xlsx file. Unlike a CSV file it says which cells are text, so a sample named 007 or =A1 stays as it was typed.

import { zip } from "./zip.js";

const SCHEMAS = "http://schemas.openxmlformats.org";
const MAIN = `${SCHEMAS}/spreadsheetml/2006/main`;
const RELATIONS = `${SCHEMAS}/officeDocument/2006/relationships`;
const TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml";

const escaped = (text) => text.replace(/\p{Cc}/gu, " ").replace(/[<>&]/g, (sign) => `&#${sign.charCodeAt(0)};`);

function cell(value) {
  if (typeof value === "number") return `<c><v>${value}</v></c>`;
  return value ? `<c t="inlineStr"><is><t xml:space="preserve">${escaped(value)}</t></is></c>` : "<c/>";
}

function worksheet(rows) {
  const data = rows.map((row, at) => `<row r="${at + 1}">${row.map(cell).join("")}</row>`).join("");
  const widths = `<cols><col min="1" max="40" width="20" customWidth="1"/></cols>`;
  return `<worksheet xmlns="${MAIN}">${widths}<sheetData>${data}</sheetData></worksheet>`;
}

function relationships(kind, targets) {
  const links = targets.map((path, at) => `<Relationship Id="r${at}" Type="${RELATIONS}/${kind}" Target="${path}"/>`);
  return `<Relationships xmlns="${SCHEMAS}/package/2006/relationships">${links.join("")}</Relationships>`;
}

/** `sheets` has rows of texts and numbers for each sheet's name. */
export async function spreadsheet(sheets) {
  const names = Object.keys(sheets), paths = names.map((_, at) => `worksheets/sheet${at + 1}.xml`);
  const listed = names.map((name, at) => `<sheet name="${name}" sheetId="${at + 1}" r:id="r${at}"/>`).join("");
  const types = [
    `<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>`,
    `<Override PartName="/xl/workbook.xml" ContentType="${TYPE}.sheet.main+xml"/>`,
    ...paths.map((path) => `<Override PartName="/xl/${path}" ContentType="${TYPE}.worksheet+xml"/>`),
  ];
  const file = await zip({
    "[Content_Types].xml": `<Types xmlns="${SCHEMAS}/package/2006/content-types">${types.join("")}</Types>`,
    "_rels/.rels": relationships("officeDocument", ["xl/workbook.xml"]),
    "xl/workbook.xml": `<workbook xmlns="${MAIN}" xmlns:r="${RELATIONS}"><sheets>${listed}</sheets></workbook>`,
    "xl/_rels/workbook.xml.rels": relationships("worksheet", paths),
    ...Object.fromEntries(names.map((name, at) => [`xl/${paths[at]}`, worksheet(sheets[name])])),
  });
  return new Blob([file], { type: `${TYPE}.sheet` });
}
