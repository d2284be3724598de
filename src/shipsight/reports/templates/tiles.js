const PAGE = 48;
let tiles = [], turn = 0, tiled = null;

async function loadTiles(next = view == "alike" ? 0 : turn) {
  const only = $("filter").value && "&label=" + encodeURIComponent($("filter").value);
  const query = { alike: "?turn=" + next, sample: "", labelled: `?limit=${PAGE}&start=${next * PAGE}${only}` }[view];
  tally = await (await ask("review/" + view + query)).json();
  if (next && !tally.photos.length) return loadTiles(0);
  [turn, tiles] = [next, tally.photos.map(photo => ({ ...photo, ticked: view != "labelled" }))];
}

function captionOf({ label, proposed, in_bulk }) {
  if (view != "labelled") return view == "sample" ? proposed : "";
  return label + (in_bulk ? " (in bulk)" : "") + (proposed && folded(proposed) != folded(label) ? `; looks like ${proposed}` : "");
}

async function showTiles() {
  $("filter").hidden = view != "labelled";
  const filter = $("filter").value;
  $("filter").replaceChildren(new Option("Every label", ""), ...tally.classes.map(name => new Option(name, name, false, name == filter)));
  $("advice").textContent = !tiles.length ? "There are none now." : {
    alike: "Tap any that don't belong, and name the rest.",
    sample: "These are random. Tap any whose name is wrong. About fifty right ones let it accept guesses in bulk.",
    labelled: `${tally.total} photos, the likeliest mistakes first. Tap some, and give them another label.`,
  }[view];
  if (tiled == tiles) return;
  tiled = tiles;
  const buttons = tiles.map(tile => {
    const button = made("button", { title: tile.path, ariaPressed: tile.ticked });
    button.append(made("img", { alt: tile.path }), made("span", { textContent: captionOf(tile) }));
    button.onclick = () => button.ariaPressed = tile.ticked = !tile.ticked;
    button.onmousedown = event => event.preventDefault();  // The keyboard stays with the name.
    return button;
  });
  $("tiles").replaceChildren(...buttons);
  if ($("review").getBoundingClientRect().top < 0) $("review").scrollIntoView();
  // A few at a time, as the service limits the requests in hand. One that never shows is never labelled.
  const pending = [...tiles.keys()];
  await Promise.all(Array.from({ length: 4 }, async () => {
    for (let at; (at = pending.shift()) != null;) {
      const picture = buttons[at].firstChild;
      try {
        picture.src = URL.createObjectURL(await (await ask(`review/${tiles[at].id}/photo?small=true`)).blob());
        await picture.decode();
        URL.revokeObjectURL(picture.src);
      } catch {
        tiles[at].unseen = buttons[at].hidden = true;
      }
    }
  }));
}

function saveTiles(label) {
  const seen = tiles.filter(tile => !tile.unseen), labels = {}, turned_down = {};
  for (const tile of seen) {
    if (tile.ticked) labels[tile.id] = { label: view == "sample" ? tile.proposed : label, previous: tile.label };
    else if (view != "labelled") turned_down[tile.id] = view == "sample" ? tile.proposed : label;
  }
  return save(labels, { turned_down });
}

$("filter").onchange = () => step(() => loadTiles(0));
