const table = document.getElementById("trials");
const headers = [...table.tHead.rows[0].cells];

function key(row, column) {
  const cell = row.cells[column];
  return "n" in cell.dataset ? Number(cell.dataset.n) : cell.textContent;
}

headers.forEach((header, column) => header.addEventListener("click", () => {
  const sign = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  headers.forEach((each) => each.removeAttribute("aria-sort"));
  header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const rows = [...table.tBodies[0].rows].map((row) => [key(row, column), row]);
  rows.sort(([a], [b]) => {
    if (a === "" || b === "") return (a === "") - (b === ""); // Empty cells stay last.
    const numbers = typeof a === "number" && typeof b === "number";
    return sign * (numbers ? a - b : String(a).localeCompare(String(b)));
  });
  table.tBodies[0].replaceChildren(...rows.map(([, row]) => row));
}));
