// Cards are kept and updated, and none moves while a name is being typed, so that it can't reach another vessel.
function showSightings() {
  const list = $("sightings"), cards = new Map([...list.children].map(card => [card.track, card]));
  const typing = list.contains(document.activeElement) && document.activeElement.matches("input") && document.hasFocus();
  const wanted = state.sightings.filter(({ latest }) => !typing || cards.has(latest.track)).map(sighting => {
    const card = cards.get(sighting.latest.track) ?? newCard(camera, sighting.latest.track);
    fill(card, sighting);
    return card;
  });
  if (typing) return;
  for (const card of cards.values()) if (!wanted.includes(card)) card.remove();
  wanted.forEach((card, at) => list.children[at] == card || list.insertBefore(card, list.children[at] ?? null));
}

function newCard(name, track) {
  const card = $("sighting").content.firstElementChild.cloneNode(true), field = card.querySelector("input");
  Object.assign(card, { track, path: cameraPath(name, "/sightings/" + track) });
  card.querySelector("img").onload = ({ target }) => URL.revokeObjectURL(target.src);
  card.querySelector("form").onsubmit = async event => {
    event.preventDefault();
    const trouble = card.querySelector(".bad");
    try {
      card.correction = await put(card.path, { label: field.value, previous: card.correction });
      [field.value, trouble.textContent] = ["", ""];
      field.blur();
      edits++;
    } catch (error) {
      trouble.textContent = error.message;
    }
  };
  return card;
}

function fill(card, { latest, alert, correction }) {
  const guess = latest.unknown ? `Unknown (${why(latest)})` : `${latest.label} ${percent(latest.confidence)}`;
  const when = latest.time ? new Date(latest.time).toLocaleTimeString() : seconds(latest.seconds);
  const doing = { appeared: "appeared", renamed: "renamed", crossed: `crossed ${latest.line} going ${latest.direction}`, left: "has gone" };
  card.correction = correction ?? "";
  card.classList.toggle("alerted", !!alert);
  card.querySelector("b").textContent = `${alert ? "Alert: " : ""}${correction ? correction + " ✓" : guess}`;
  card.querySelector(".when").textContent = `No. ${latest.track} ${doing[latest.event]}, ${when}`;
  // While it is in view, a better picture may come.
  const version = latest.id + (latest.event == "left" ? "" : Math.floor(Date.now() / 5000));
  if (card.version == version) return;
  card.version = version;
  ask(card.path + "/crop").then(reply => reply.blob()).then(
    blob => card.querySelector("img").src = URL.createObjectURL(blob),
    () => card.querySelector("img").alt = "No longer kept",
  );
}
