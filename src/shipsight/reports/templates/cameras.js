const cameras = {{ cameras | tojson }};
let camera = cameras[0], state = null, chart = null;
const cameraPath = (name, rest = "") => "cameras/" + encodeURIComponent(name) + rest;
const seconds = span => span < 100 ? Math.round(span) + " s" : span < 6000 ? Math.round(span / 60) + " min" : Math.round(span / 3600) + " h";

function choose(name) {
  [camera, state] = [name, null];
  $("picture").removeAttribute("src");
  for (const part of ["sightings", "targets", "sketch", "drawn"]) $(part).replaceChildren();
  for (const tab of $("cameras").children) tab.ariaPressed = tab.value == name;
}

function describe({ state, detail, source, frame_age, rate, waiting }) {
  const pace = rate >= 0.95 ? `${+rate?.toFixed(1)} frames a second` : `a frame every ${seconds(1 / rate)}`;
  const said = {
    starting: `Waiting for a picture from ${source}`,
    watching: `Watching ${source}, ${pace}`,
    silent: `No picture from ${source} for ${seconds(frame_age)}`,
    failed: `Trying again: ${detail}`,
    ended: `${source} has ended`,
  }[state];
  const late = Object.entries(waiting).filter(([, events]) => events > 0);
  return [said, ...late.map(([receiver, events]) => `${events} waiting for ${receiver}`)].join(" · ");
}

function showTargets({ targets, size }) {
  $("targets").replaceChildren(...targets.map(({ track, box, caption, unknown }) => {
    const [left, top, right, bottom] = box.map((edge, at) => 100 * edge / size[at % 2]), mark = made("div");
    Object.assign(mark.style, { left: left + "%", top: top + "%", width: right - left + "%", height: bottom - top + "%" });
    for (const [name, holds] of Object.entries({ unknown, high: top < 8, late: left > 60 })) mark.classList.toggle(name, holds);
    mark.append(made("span", { textContent: `${track} ${caption}` }));
    return mark;
  }));
}

async function refresh() {
  const name = camera, changes = edits;
  const fresh = await (await ask(cameraPath(name, state?.frame ? "?frame=" + state.frame : ""))).json();
  if (name != camera || changes != edits) return;  // It is from before a change that was made here.
  state = fresh;
  if (state.picture) $("picture").src = state.picture;
  $("health").textContent = describe(state.health);
  $("health").className = ["silent", "failed"].includes(state.health.state) ? "bad" : "faint";
  $("live").classList.toggle("stale", state.health.state != "watching");
  $("day").textContent = state.day;
  if (chart != state.chart) $("chart").innerHTML = chart = state.chart;  // The service has escaped the names in it.
  showTargets(state);
  showLayout();
  showSightings();
  if (!$("classes").children.length) $("classes").replaceChildren(...(await (await ask("classes")).json()).map(name => new Option(name)));
}

async function refreshTabs() {
  const healths = await (await ask("cameras")).json();
  for (const tab of $("cameras").children) {
    const { state } = healths[tab.value];
    tab.textContent = tab.value + (state == "watching" ? "" : ` (${state})`);
  }
}

async function keepRefreshing(turn = 0) {
  try {
    if (!document.hidden && $("unlock").hidden) {
      await refresh();
      if (cameras.length > 1 && turn % 8 == 0) await refreshTabs();
    }
  } catch (error) {
    [$("health").textContent, $("health").className] = [error.message.split(". ")[0], "bad"];
    $("live").classList.add("stale");
  }
  setTimeout(keepRefreshing, 250, turn + 1);
}

let edits = 0;
$("cameras").append(...cameras.map(name => made("button", { value: name, textContent: name, onclick: () => choose(name) })));
choose(camera);
setTimeout(keepRefreshing);
