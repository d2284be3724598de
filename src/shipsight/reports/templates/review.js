let queue = { waiting: [] }, passed = [], choices = [], chosen = 0, busy = false, onStage = null;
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
  const skipped = new Set(passed.filter(({ label }) => !label).map(({ item }) => item.id));
  queue = await (await ask("review?limit=" + (skipped.size + 200))).json();
  queue.waiting = queue.waiting.filter(item => !skipped.has(item.id));
}

async function show(reloaded = false) {
  if (!queue.waiting.length) await load();
  const [item] = queue.waiting;
  $("current").hidden = !item;
  $("tally").textContent = `${queue.confirmed} saved, ${queue.remaining} ${item ? "to go" : "skipped. That is all"}`;
  onStage = null;
  if (!item) return;
  URL.revokeObjectURL($("stage").src);
  $("stage").removeAttribute("src");
  $("about").textContent = `${item.path} · the model proposes ${item.proposed}, at ${percent(item.confidence)}`;
  $("flag").textContent = item.unknown ? `The model calls this unknown (${why(item)}), so its proposal is only the nearest class.` : "";
  field.placeholder = item.proposed;
  offer();
  field.focus();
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

// What was typed is what is saved. The one exception is a word cut short that can only be one of the model's classes.
function offer(place) {
  if (!queue.waiting.length) return;
  const typed = field.value.trim(), key = folded(typed);
  const rank = name => folded(name) == key ? 0 : folded(name).startsWith(key) ? 1 : 2;
  const known = [...new Set([queue.waiting[0].proposed, ...queue.classes])].filter(name => folded(name).includes(key));
  choices = known.sort((a, b) => rank(a) - rank(b)).slice(0, 30);
  if (typed && choices.every(rank)) {
    const begun = choices.filter(name => rank(name) == 1);
    const cutShort = begun.length == 1 && queue.model_classes.includes(begun[0]) && /^\p{Script=Latin}/u.test(folded(begun[0]).slice(key.length));
    choices.splice(cutShort ? 1 : 0, 0, typed);
  }
  chosen = ((place ?? 0) + choices.length) % choices.length;
  $("choices").replaceChildren(...choices.map((name, at) => {
    const button = document.createElement("button");
    button.textContent = known.includes(name) ? name : `New class: ${name}`;
    button.onclick = () => step(() => pass(name));
    if (at == chosen) button.setAttribute("aria-current", "true");
    return button;
  }));
}

async function save(item, label, previous) {
  const { label: saved, ...tally } = await put("review/" + item.id, { label, previous });
  Object.assign(queue, tally);
  return saved;
}

async function pass(label) {
  const [item] = queue.waiting, typed = field.value;
  if (label && item != onStage) return;
  field.value = "";
  try {
    label &&= await save(item, label, "");
  } catch (error) {
    field.value = typed;
    offer(Math.max(0, choices.indexOf(label)));
    throw error;
  }
  passed.push({ item: queue.waiting.shift(), label });
}

async function back() {
  const last = passed.pop();
  if (!last) return;
  try {
    if (last.label) await save(last.item, "", last.label);
  } catch (error) {
    if (!error.status) passed.push(last);
    throw error;
  }
  queue.waiting = [last.item, ...queue.waiting.filter(item => item.id != last.item.id)];
}

field.oninput = () => offer();
onkeydown = event => {
  const chord = event.altKey || event.ctrlKey || event.metaKey || event.shiftKey;
  if (![field, document.body].includes(event.target) || event.isComposing || chord) return;
  const open = queue.waiting.length, typing = open && field.value;
  const action = {
    Enter: open && !event.repeat && (() => step(() => pass(choices[chosen]))),
    ArrowRight: open && !typing && (() => step(() => pass(""))),
    ArrowLeft: !typing && !event.repeat && (() => step(back)),
    ArrowDown: open && (() => offer(chosen + 1)),
    ArrowUp: open && (() => offer(chosen - 1)),
  }[event.key];
  if (action) { event.preventDefault(); action(); }
};
step(load);
