const filter = document.getElementById("filter");
const rows = [...document.querySelectorAll("#fallbacks tbody")];

filter?.addEventListener("input", () => {
  const words = filter.value.toLowerCase().split(/\s+/);
  for (const row of rows) {
    const text = row.dataset.search.toLowerCase();
    row.hidden = !words.every((word) => text.includes(word));
  }
  document.getElementById("no-match").hidden = rows.some((row) => !row.hidden);
});
