// Plots a goal's score, turn by turn.

import { figure } from "../lib/format.js";
import { h } from "../lib/view.js";

const [WIDTH, HEIGHT, MARGIN, LABEL_HEIGHT] = [300, 130, 8, 16];

/** The line is the best score so far, and a hollow dot is a turn that was taken back. @param {{start: number, scores: Score[]}} props */
export function ScorePlot({ start, scores }) {
  const points = [{ score: start, best: start, kept: true, turn: 0 }, ...scores];
  const values = points.flatMap(({ score, best }) => [score ?? best, best]);
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const [top, bottom] = [LABEL_HEIGHT + MARGIN, HEIGHT - LABEL_HEIGHT - MARGIN];
  /** @param {number} index */
  const x = (index) => MARGIN + (index * (WIDTH - 2 * MARGIN)) / Math.max(1, scores.length);
  /** @param {number} score */
  const y = (score) => bottom - (high > low ? (score - low) / (high - low) : 0.5) * (bottom - top);
  /** @param {(typeof points)[number]} point */
  const about = ({ turn, score, kept }) =>
    `${turn ? `turn ${turn}` : "start"}: ${score === null ? "no score" : figure(score)}${kept ? "" : ", taken back"}`;
  return h("svg", { class: "plot", viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": `Scores. ${points.map(about).join("; ")}` },
    h("path", { class: "grid", d: `M0 ${top}H${WIDTH}M0 ${bottom}H${WIDTH}` }),
    h("text", { x: 0, y: top - MARGIN }, figure(high)),
    h("text", { x: 0, y: HEIGHT - 4 }, figure(low)),
    h("path", { class: "best", d: `M${x(0)} ${y(start)}${points.map(({ best }, index) => `H${x(index)}V${y(best)}`).join("")}` }),
    points.map((point, index) => point.score !== null &&
      h("circle", { class: point.kept ? "kept" : "", cx: x(index), cy: y(point.score), r: 3.5 }, h("title", "", about(point)))));
}
