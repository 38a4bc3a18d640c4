// Starts the page of `serve`.

import { datasetFiles } from "./dataset.js";
import { byId } from "./dom.js";
import { startPage } from "./page.js";
import { PhoneCount } from "./phone_count.js";
import { fileName, save } from "./result.js";
import { takeToken } from "./server.js";
import { zip } from "./zip.js";

takeToken();
const count = new PhoneCount();
const page = startPage("photos");

for (const input of [byId("camera"), byId("pick")]) {
  input.onchange = () => {
    if (input.files.length) count.add([...input.files]);
    input.value = "";
    page.open("photos");
  };
}

byId("name").oninput = () => count.rename(byId("name").value);

byId("download").onclick = async () => {
  try {
    const name = fileName(count.sample, "zip");
    save(await zip(await datasetFiles(count)), name);
    count.report("downloading", null);
  } catch (error) {
    count.report("downloading", `The download could not be made. ${error.message}`);
  }
};

byId("reset").onclick = () => {
  if (!confirm("Remove this sample's photos and answers from this browser? That cannot be undone.")) return;
  count.reset();
  page.open("photos");
  byId("name").focus();
};

addEventListener("online", () => count.reconnect());
addEventListener("hashchange", () => {
  takeToken();
  count.reconnect();
});
addEventListener("beforeunload", (event) => count.unstoredPhotos && event.preventDefault());

await count.start().catch((error) => {
  count.report(
    "storing",
    `This browser cannot store photos (${error.name}). Leave private browsing, or free some space.`,
  );
});
page.show(count);
