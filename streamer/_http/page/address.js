// The address holds the view and all of its choices: `#/keys/web-03?field=cpu&horizon=6h`.

// `{section, name, choices}`. The name is null where the path has one part.
function currentAddress() {
  const [, section, name, query] = location.hash.match(/^#?\/?([^/?]*)(?:\/([^?]*))?\??(.*)$/s);
  return {
    section,
    name: name === undefined ? null : decoded(name),
    choices: new URLSearchParams(query),
  };
}

function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text; // typed by hand, with a bare %
  }
}

// A list gives its name once for each of its values, and null gives nothing.
function queryOf(values, query = new URLSearchParams()) {
  for (const [name, value] of Object.entries(values)) {
    query.delete(name);
    for (const each of [value ?? []].flat()) query.append(name, each);
  }
  return query.size ? `?${query}` : "";
}

const incidentHref = (number) => `#/incidents/${number}`;
const keyHref = (name, choices = {}) =>
  `#/keys${name === null ? "" : `/${encodeURIComponent(name)}`}${queryOf(choices)}`;
const modelHref = (choices) => `#/model${queryOf(choices)}`;

// The current address, with some choices changed.
const hrefWith = (changes) =>
  (location.hash.split("?")[0] || "#/") + queryOf(changes, currentAddress().choices);

// Changes choices without adding a step to the browser's history.
const rewriteAddress = (changes) => history.replaceState(null, "", hrefWith(changes));

const offsetOf = (choices, name) => Math.max(parseInt(choices.get(name)) || 0, 0);
