// `#/model`: the density, the weights and the grid.

// The first two numeric fields, unless the address chooses.
function densityFields(choices) {
  const numeric = daemon.fields.filter((it) => it.kind === "numeric");
  const usual = (numeric.length ? numeric : daemon.fields).map((it) => it.name);
  return (chosenFields(choices) ?? usual).slice(0, 2);
}

// The finding that opened the address's incident, if it is about this key and field.
async function loadMarked(ask, choices, key, fields) {
  const number = choices.get("incident") ?? "";
  if (!/^\d+$/.test(number) || fields.length !== 1) return null;
  const { opening, name } = await ask(`v1/incidents/${number}`).catch(asAnswer);
  return name === (key ?? "") ? opening.find((it) => it.name === fields[0]) : null;
}

// `{marginal, records, marked}`, or `{message}` where there is nothing to draw.
async function loadDensity(ask, choices, fields) {
  const key = (daemon.keyed && choices.get("key")) || null;
  const unknown = fields.find((name) => !daemon.fields.some((it) => it.name === name));
  if (unknown) return { message: html("p", `There is no field “${unknown}”.`) };
  if (!fields.length) return { message: note("Choose a field.") };
  const recent = await ask("page/records", { fields, key }).catch(asAnswer);
  if (recent.refusal && key !== null)
    return { message: await unknownKey(ask, key, (it) => hrefWith({ key: it })) };
  const [marginal, marked] = await Promise.all([
    ask("v1/marginal", { fields, key, points: fields.length === 2 ? 96 : 201 }).catch(asAnswer),
    loadMarked(ask, choices, key, fields),
  ]);
  return marginal.refusal
    ? { message: note(marginal.refusal) }
    : { marginal, records: recent.records ?? [], marked };
}

async function showModel(ask, { choices }) {
  if (!daemon.ready) return [html("p", "There is a model once the warm-up is over.")];
  const fields = densityFields(choices);
  const [{ message, marginal, records, marked }, { history }, grid] = await Promise.all([
    loadDensity(ask, choices, fields),
    ask("page/weights"),
    daemon.target && ask("v1/grid").catch(asAnswer),
  ]);
  const members = daemon.members.toSorted((a, b) => b.weight - a.weight);
  const number = choices.get("incident");

  $("model-view").hidden = false; // a chart takes its size from a place that is shown
  $("density-key").hidden = !daemon.keyed;
  fill(
    $("density-fields"),
    fieldChips(
      daemon.fields.map((it) => it.name),
      fields,
      2,
      choices.get("find") ?? "",
    ),
  );
  fill(
    $("density-text"),
    message,
    marked && [link(incidentHref(number), `Incident ${number}`), finding(marked)],
  );
  if (message) hideDensity();
  fill($("density-note"), marginal && drawDensity(marginal, records, marked));
  drawWeights(history);
  fillOrHide(
    $("grid"),
    grid && [html("h2", `The grid that best explains ${daemon.target}`), ...gridContent(grid)],
  );
  fill(
    $("members"),
    table(
      ["Member", "Weight"],
      members.map((it) => [it.name, percent(it.weight)]),
    ),
  );
}

// During a warm-up too, since they may be why it does not end.
function drawIgnored(shown) {
  const rows = daemon.ignored.map((it) => [it.name, it.reason]);
  fillOrHide(
    $("ignored"),
    shown && rows.length > 0 && [html("h2", "Fields left out"), table(["Field", "Reason"], rows)],
  );
}
