// A column sorts by its leading number, best first. Ties keep the order of the ranking.
const LOWER_IS_BETTER = /^(Rank|Parameters|Training|Latency)/;

function sortBy(heading, rows) {
  const text = (row) => row.cells[heading.cellIndex].textContent;
  const isMissing = (row) => text(row) === "–";
  const isNumeric = rows.every((row) => isMissing(row) || /^-?\d/.test(text(row)));
  const startsRising = !isNumeric || LOWER_IS_BETTER.test(heading.textContent);
  const isRising = heading.ariaSort ? heading.ariaSort === "descending" : startsRising;
  const value = (row) => Number.parseFloat(text(row).replaceAll(",", ""));
  const compare = (a, b) => (isNumeric ? value(a) - value(b) : text(a).localeCompare(text(b)));
  for (const other of heading.parentElement.cells) other.ariaSort = null;
  heading.ariaSort = isRising ? "ascending" : "descending";
  return [...rows].sort((a, b) => isMissing(a) - isMissing(b) || (isRising ? compare(a, b) : compare(b, a)));
}

for (const heading of document.querySelectorAll("th")) {
  const body = heading.closest("table").tBodies[0];
  const ranked = [...body.rows];
  const button = document.createElement("button");
  button.append(...heading.childNodes);
  button.addEventListener("click", () => body.append(...sortBy(heading, ranked)));
  heading.append(button);
}
