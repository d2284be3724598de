const JUNK = {{ junk | tojson }}, trend = new Map(), skipped = new Set();
// `done` is what Undo takes back: a skipped photo, or labels by id.
let view = "one", queue = { waiting: [] }, tally = { classes: [] }, done = [], choices = [], chosen = 0, busy = false, onStage = null;
const field = $("label"), folded = text => text.trim().replace(/\s+/g, " ").toLowerCase().normalize();

// Letters typed while a photo loads are kept, but Enter is not, so that nobody labels a photo that they haven't seen.
async function step(action) {
  if (busy) return field.select();
  busy = $("review").ariaBusy = true;
  await reporting(async () => {
    try {
      await action();
    } catch (error) {
      // The service has restarted, or somebody else got there first. Go on from how things are now.
      if (![404, 409].includes(error.status)) throw error;
      $("trouble").textContent = error.message;
      field.value = "";
      await load();
    }
    await show();
  });
  busy = $("review").ariaBusy = false;
}

async function load() {
  if (view != "one") return loadTiles();
  tally = queue = await (await ask("review?limit=" + (skipped.size + 20))).json();
  queue.waiting = queue.waiting.filter(item => !skipped.has(item.id));
}

function showTally() {
  const { confirmed, remaining, arriving, estimate, checked, acceptable, bulk_confidence } = tally;
  const over = view == "one" && !queue.waiting.length && !arriving;
  $("tally").textContent = `${confirmed} saved, ${remaining} ${over ? "skipped. That is all" : "to go"}` + (arriving ? `, and ${arriving} still being recognised` : "");
  $("estimate").textContent = estimate == null ? "For an estimate, do a spot check or some twenty one by one"
    : `Its guesses are about ${percent(estimate)} right, going by ${checked} random photos`;
  if (estimate != null) trend.set(confirmed, estimate);
  const shares = [...trend].filter(([labels]) => labels <= confirmed).sort(([a], [b]) => a - b).map(([, share]) => share);
  const least = Math.min(0.8, ...shares);
  $("trend").firstChild.setAttribute("points", shares.map((share, at) => [at / (shares.length - 1 || 1), 0.95 * (1 - share) / (1 - least)]).join(" "));
  $("bulk").hidden = !acceptable;
  $("accept").textContent = `Accept ${acceptable} guesses`;
  $("bar").textContent = `From a confidence of ${percent(bulk_confidence)}, left-out photos were 98% right.`;
}

async function show(reloaded = false) {
  $("review").dataset.view = view;
  for (const tab of $("review").querySelector("nav").children) tab.ariaPressed = tab.value == view;
  const item = view == "one" && queue.waiting[0];
  [$("current").hidden, $("many").hidden, onStage] = [!item, view == "one", null];
  [$("unlabel").hidden, $("back").disabled, $("skip").hidden] = [view != "labelled", !done.length, view == "sample"];
  $("skip").textContent = { one: "Skip", alike: "Other photos", labelled: "Next page" }[view] ?? "";
  field.hidden = $("junk").hidden = view == "sample";
  showTally();
  field.placeholder = proposed() || "Type a name";
  offer();
  if (!matchMedia("(pointer: coarse)").matches) field.focus({ preventScroll: true });  // A phone's keyboard would cover the photo.
  if (view != "one") return showTiles();
  if (!item) return;
  URL.revokeObjectURL($("stage").src);
  $("stage").removeAttribute("src");
  $("about").textContent = `${item.path} · ` + (item.proposed ? `the guess is ${item.proposed}, at ${percent(item.confidence)}` : "it is like no class so far");
  $("flag").textContent = item.unknown ? `The model calls this unknown (${why(item)}), so the guess is only the nearest class.` : "";
  try {
    $("stage").src = URL.createObjectURL(await (await ask(`review/${item.id}/photo`)).blob());
  } catch (error) {
    if (error.status != 404 || reloaded) throw error;
    await load();
    return show(true);
  }
  await $("stage").decode();
  onStage = item;
}

const proposed = () => ({ one: queue.waiting, alike: tiles })[view]?.[0]?.proposed ?? "";

// What was typed is what is saved. The one exception is a word cut short that can only be one of the model's classes.
function offer(place) {
  if (view == "sample") {
    [choices, chosen] = [[""], 0];
    return $("choices").replaceChildren(made("button", { textContent: "The rest are right", ariaCurrent: true, onclick: () => step(() => answer("")) }));
  }
  const typed = field.value.trim(), key = folded(typed);
  const rank = name => folded(name) == key ? 0 : folded(name).startsWith(key) ? 1 : 2;
  const known = [...new Set([proposed(), ...tally.classes])].filter(name => name && (name != JUNK || name == proposed()) && folded(name).includes(key));
  choices = known.sort((a, b) => rank(a) - rank(b)).slice(0, 30);
  if (typed && choices.every(rank)) {
    const begun = choices.filter(name => rank(name) == 1);
    const cutShort = begun.length == 1 && tally.model_classes.includes(begun[0]) && /^\p{Script=Latin}/u.test(folded(begun[0]).slice(key.length));
    choices.splice(cutShort ? 1 : 0, 0, typed);
  }
  chosen = place == null && !typed && !proposed() ? -1 : ((place ?? 0) + choices.length) % choices.length;
  $("choices").replaceChildren(...choices.map((name, at) => {
    const button = document.createElement("button");
    button.textContent = known.includes(name) ? name : `New class: ${name}`;
    button.onclick = () => step(() => answer(name));
    if (at == chosen) button.setAttribute("aria-current", "true");
    return button;
  }));
}

async function save(labels, others = {}) {
  tally = await put("review", { labels, ...others });
  if (Object.keys(labels).length) done.push({ labels, item: onStage });
}

async function answer(label) {
  const typed = field.value;
  if (view == "one" && (!onStage || onStage != queue.waiting[0])) return;
  field.value = "";
  try {
    await (view == "one" ? save({ [onStage.id]: { label } }) : saveTiles(label));
  } catch (error) {
    field.value = typed;
    offer(Math.max(0, choices.indexOf(label)));
    throw error;
  }
  await load();
}

async function skip() {
  if (view != "one") return loadTiles(turn + 1);
  const [item] = queue.waiting;
  if (!item) return;
  await save({}, { skipped: [item.id] });
  skipped.add(item.id);
  done.push({ labels: {}, item });
  await load();
}

async function back() {
  const last = done.pop();
  if (!last) return;
  const labels = Object.entries(last.labels).map(([id, { label, previous }]) => [id, { label: previous ?? "", previous: label }]);
  try {
    await put("review", { labels: Object.fromEntries(labels) });
  } catch (error) {
    if (!error.status) done.push(last);
    throw error;
  }
  skipped.delete(last.item?.id);
  await load();
  if (last.item) queue.waiting = [last.item, ...queue.waiting.filter(item => item.id != last.item.id)];
}

async function acceptInBulk() {
  const { photos } = await (await ask("review/acceptable")).json();
  onStage = null;
  await save(Object.fromEntries(photos.map(({ id, proposed }) => [id, { label: proposed }])), { in_bulk: true });
  await load();
}

const actions = { junk: () => answer(JUNK), unlabel: () => answer(""), accept: acceptInBulk, back, skip };
for (const [id, action] of Object.entries(actions)) $(id).onclick = () => step(action);
for (const tab of $("review").querySelector("nav").children) tab.onclick = () => step(() => (view = tab.value, turn = 0, load()));
field.oninput = () => offer();
onkeydown = event => {
  const chord = event.altKey || event.ctrlKey || event.metaKey || event.shiftKey;
  if (![field, document.body].includes(event.target) || event.isComposing || chord) return;
  const action = {
    Enter: chosen in choices && !event.repeat && (() => step(() => answer(choices[chosen]))),
    ArrowRight: !field.value && (() => step(skip)),
    ArrowLeft: !field.value && !event.repeat && (() => step(back)),
    ArrowDown: choices.length && (() => offer(chosen + 1)),
    ArrowUp: choices.length && (() => offer(Math.max(chosen, 0) - 1)),
  }[event.key];
  if (action) { event.preventDefault(); action(); }
};
// With nothing on show, look for new photos.
setInterval(() => {
  const idle = view == "one" ? !queue.waiting.length : view != "labelled" && !tiles.length;
  if (idle && !busy && !document.hidden && $("unlock").hidden && !$("trouble").textContent) step(load);
}, 3000);
