// Renders each figure from the JSON in the element that follows it.

/** @import { Config, Template } from "plotly.js-dist-min" */

const axisStyle = {
  gridcolor: "#edf0f3",
  linecolor: "#c5ccd3",
  zeroline: false,
  automargin: true,
  title: { standoff: 8 },
};
/** @type {Template} */
const template = {
  layout: {
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: "#3e4c59" },
    margin: { l: 50, r: 10, t: 28, b: 40 },
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
    hovermode: "closest",
    xaxis: axisStyle,
    yaxis: axisStyle,
  },
};
/** @type {Partial<Config>} */
const config = {
  responsive: true,
  displaylogo: false,
  modeBarButtons: [["toImage", "resetScale2d"]],
  toImageButtonOptions: { format: "svg" },
};

// Yields to the event loop after each figure, so that a long report stays responsive.
async function renderFigures() {
  /** @type {NodeListOf<HTMLElement>} */
  const containers = document.querySelectorAll(".plot");
  for (const container of containers) {
    const jsonElement = /** @type {Element} */ (container.nextElementSibling);
    const { data, layout } = JSON.parse(jsonElement.textContent);
    await Plotly.newPlot(container, data, { template, ...layout }, config);
    await new Promise((resolve) => setTimeout(resolve));
  }
  document.body.dataset.drawn = "all";
}

renderFigures();
