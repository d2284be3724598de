let tool = null, stroke = null, listed = null;

function shape(tag, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, typeof value == "number" ? 100 * value + "%" : value);
  element.textContent = text;
  return element;
}

const upright = ([x0, y0, x1, y1]) => [Math.min(x0, x1), Math.min(y0, y1), Math.max(x0, x1), Math.max(y0, y1)];

function withStroke(layout) {
  if (!stroke) return layout;
  if (tool == "region") return { ...layout, region: upright(stroke) };
  const name = $("line-name").value.trim() || $("line-name").placeholder;
  return { ...layout, lines: [...layout.lines.filter(line => line.name != name), { name, ends: stroke }] };
}

function showLayout() {
  const { lines, region } = withStroke(state.layout);
  $("sketch").replaceChildren(
    ...(region ? [shape("rect", { x: region[0], y: region[1], width: region[2] - region[0], height: region[3] - region[1] })] : []),
    ...lines.flatMap(({ name, ends: [x1, y1, x2, y2] }) => [
      shape("line", { x1, y1, x2, y2 }),
      shape("text", { x: x1, y: Math.min(Math.max(y1, 0.08), 0.97), dx: x1 > 0.7 ? "-6" : "6", "text-anchor": x1 > 0.7 ? "end" : "start" }, name),
    ]),
  );
  const { layout } = state, key = camera + JSON.stringify(layout);
  if (key == listed && $("drawn").children.length) return;
  listed = key;
  const remover = (name, without) => made("button", { textContent: name + " ✕", ariaLabel: "Remove " + name, onclick: () => saveLayout(without) });
  $("drawn").replaceChildren(
    ...layout.lines.map(line => remover(line.name, { ...layout, lines: layout.lines.filter(other => other != line) })),
    ...(layout.region ? [remover("Region", { ...layout, region: null })] : []),
  );
}

function saveLayout(layout) {
  return reporting(async () => {
    const saved = state;
    saved.layout = await put(cameraPath(camera, "/layout"), { layout, previous: state.layout });
    edits++;
    if (saved == state) showLayout();
  });
}

function pickUp(chosen) {
  [tool, stroke] = [chosen, null];
  for (const name of ["line", "region"]) $("draw-" + name).ariaPressed = tool == name;
  $("live").classList.toggle("drawing", !!tool);
  $("line-name").hidden = tool != "line";
  let number = 1;
  while (state?.layout.lines.some(({ name }) => name == "Line " + number)) number++;
  [$("line-name").value, $("line-name").placeholder] = ["", "Line " + number];
  $("hint").textContent = {
    line: "Name it if you like, then drag across the picture. Vessels that cross it are counted.",
    region: "Drag a rectangle. Only that part is searched.",
  }[tool] ?? "";
}

function pointOf({ clientX, clientY }) {
  const { left, top, width, height } = $("live").getBoundingClientRect();
  return [(clientX - left) / width, (clientY - top) / height].map(share => +Math.min(1, Math.max(0, share)).toFixed(3));
}

for (const name of ["line", "region"]) $("draw-" + name).onclick = () => pickUp(tool == name ? null : name);
$("live").onpointerdown = event => {
  if (!tool || !state) return;
  $("live").setPointerCapture(event.pointerId);
  stroke = [...pointOf(event), ...pointOf(event)];
};
$("live").onpointermove = event => {
  if (!stroke) return;
  stroke = [...stroke.slice(0, 2), ...pointOf(event)];
  showLayout();
};
$("live").onpointercancel = () => stroke = null;
$("live").onpointerup = () => {
  if (!stroke) return;
  const spans = [Math.abs(stroke[2] - stroke[0]), Math.abs(stroke[3] - stroke[1])];
  if (Math[tool == "line" ? "max" : "min"](...spans) < 0.03) return stroke = null;  // a tap
  saveLayout(withStroke(state.layout));
  pickUp(null);
};
