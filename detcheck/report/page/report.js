// A fleet's report holds thousands of charts, so each is drawn when it first comes into view.
const axis = { automargin: true, gridcolor: "#e3e7ec", zeroline: false, ticklabelstandoff: 4 };
const template = {
  layout: {
    height: 340,
    margin: { l: 50, r: 40, t: 50, b: 40 },
    font: { family: "system-ui, sans-serif", size: 12, color: "#1c2530" },
    title: { x: 0.01, font: { size: 14 } },
    xaxis: axis,
    yaxis: axis,
  },
};
const watcher = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) {
    if (!isIntersecting || !target.checkVisibility()) continue;
    watcher.unobserve(target);
    const { data, layout } = JSON.parse(target.firstChild.textContent);
    const options = { responsive: true, displayModeBar: false };
    Plotly.newPlot(target, data, { height: 340, ...layout, template }, options);
  }
}, { rootMargin: "300px" });
for (const chart of document.querySelectorAll(".chart")) watcher.observe(chart);

function openLinkedCase() {
  const linked = document.getElementById(location.hash.slice(1));
  if (linked?.matches("details")) Object.assign(linked, { open: true, hidden: false });
}
addEventListener("hashchange", openLinkedCase);
openLinkedCase();

document.getElementById("filter").addEventListener("input", ({ target }) => {
  const words = target.value.toLowerCase().split(/\s+/);
  for (const each of document.querySelectorAll(".case")) {
    const text = each.firstElementChild.textContent.toLowerCase();
    each.hidden = !words.every((word) => text.includes(word));
  }
});
