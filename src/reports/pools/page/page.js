const report = JSON.parse(document.getElementById("report").textContent);
const inputs = { namespace: document.getElementById("namespace"), pool: document.getElementById("pool") };

const NO_POOL = "In no pool";
const COLOURS = ["#4c8dff", "#f59e42", "#2fbf8f", "#b07cf7", "#ec6a9c", "#36b8d9", "#c2b53a", "#8a94a6"];
const DAY = 86_400_000;
const MAX_SUGGESTIONS = 2_000;

/** Makes an element. A string becomes a text node, with the characters that hide or reorder text spelled out. */
function element(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const made = document.createElement(tag);
  made.classList.add(...classes);
  const spell = (character) => `\\u{${character.codePointAt(0).toString(16)}}`;
  for (const child of children.flat(Infinity).filter(Boolean)) {
    made.append(child instanceof Node ? child : child.replace(/(?!\n)[\p{Cc}\p{Cf}]/gu, spell));
  }
  return made;
}

const number = (value) => value.toLocaleString("en");
const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
const sum = (values) => values.reduce((total, value) => total + value, 0);
const moment = (time) => `${time.slice(0, 16).replace("T", " ")} UTC`;
const shortList = (names) => names.slice(0, 3).join(", ") + (names.length > 3 ? ` and ${number(names.length - 3)} more` : "");
const titleOf = (name) => (name === "controlPlane" ? "Control plane" : (name ?? NO_POOL));
const tag = (text, ...classes) => element(["span", "tag", ...classes].join("."), text);
const row = (...cells) => element("tr", cells.map((cell) => element("td", cell)));

/** Fills `parent` with the first `step` items. Returns a button that adds more, so a large cluster draws as fast as a small one. */
function paged(parent, items, step, draw) {
  const button = element("button");
  let shown = 0;
  button.onclick = () => {
    // The button would take more room than the last two.
    if (items.length - shown <= step + 2) step += 2;
    parent.append(...items.slice(shown, shown + step).map(draw));
    shown += step;
    step *= 2;
    button.textContent = `Show more (${number(items.length - shown)} left)`;
    button.hidden = shown >= items.length;
  };
  button.onclick();
  return button;
}

function table(headings, items, step, draw) {
  const body = element("tbody");
  const head = element("thead", element("tr", headings.map((heading) => element("th", heading))));
  return [element("table", head, body), paged(body, items, step, draw)];
}

/** Its contents are made when it is first opened. */
function details(summary, contents) {
  const made = element("details", element("summary", summary));
  made.addEventListener("toggle", () => made.append(element("div", contents())), { once: true });
  return made;
}

const held = (usage) => sum(Object.values(usage.accelerators));
const holders = (pool) => Object.entries(pool.namespaces).filter(([, usage]) => held(usage)).sort((a, b) => held(b[1]) - held(a[1])).map(([name]) => name);
const allHolders = [...new Set(report.pools.flatMap(holders))];

/** The namespaces that get a colour of their own on a pool's card. Where there are few, each has the same one on every card. */
const withColours = (pool) => (allHolders.length < COLOURS.length ? allHolders : holders(pool).slice(0, COLOURS.length - 1));

const rulesByEntry = Map.groupBy(report.rules, (rule) => rule.pool);
const poolsByEntry = Map.groupBy(report.pools, (pool) => pool.entry);
const namespaceNames = report.access.flatMap((access) => access.namespaces).sort();
const poolNames = [...new Set(report.pools.flatMap((pool) => [pool.entry, pool.name]))].filter(Boolean);
for (const access of report.access) access.grantsByEntry = Map.groupBy(access.grants, (grant) => grant.pool);

function describeRule(rule, value) {
  const end = rule.expires && `, ${rule.hasExpired ? "but that ended at" : "until"} ${moment(rule.expires)}`;
  const kind = rule.by === "route" ? tag("Routed", "blue") : tag("Allowed", "green");
  return element("p", kind, " ", rule.pods.replace("$(value)", () => value ?? "its value"), end, rule.reason && `: ${rule.reason}`, element("span.dim", ` (${rule.place})`));
}

/** How the namespaces of a row come to use a pool with no rule for it, if they do. */
function accessWithoutRule(access, pool) {
  if (access.isExempt) return "Exempt";
  if (access.usesDefaultPool && pool.isDefault) return "Default";
  return access.usesOpenNodes && !pool.isReserved ? "Open" : null;
}

/** What the two filters leave. A text that is a whole name matches only that name, and any other whatever contains it. */
function select() {
  const matcher = (input, names) => {
    const text = input.value.trim().toLowerCase();
    const isWhole = names.some((name) => name.toLowerCase() === text);
    return (name) => !text || (isWhole ? name?.toLowerCase() === text : name?.toLowerCase().includes(text));
  };
  const [isNamespace, isPool] = [matcher(inputs.namespace, namespaceNames), matcher(inputs.pool, poolNames)];
  const byNamespace = Boolean(inputs.namespace.value.trim() || report.namespace);
  const rows = report.access
    .map((access) => ({ ...access, namespaces: access.namespaces.filter(isNamespace) }))
    .filter((access) => access.namespaces.length);
  const own = new Set(rows.flatMap((access) => access.ownPools).filter(([name]) => isNamespace(name)).map(([, pool]) => pool));
  const mayUse = (access, pool) =>
    accessWithoutRule(access, pool) ||
    access.grantsByEntry.get(pool.entry)?.some((grant) => pool.name === pool.entry || own.has(pool.name) || report.rules[grant.rule].by === "allow");
  const named = report.pools.filter((pool) => (pool.name || pool.nodes.length) && (isPool(pool.name) || isPool(pool.entry)));
  const pools = named.filter((pool) => !byNamespace || Object.keys(pool.namespaces).some(isNamespace) || rows.some((access) => mayUse(access, pool)));
  const [names, entries] = [new Set(named.map((pool) => pool.name)), new Set(named.map((pool) => pool.entry))];
  const granted = new Set(rows.flatMap((access) => access.grants.map((grant) => report.rules[grant.rule])));
  const findings = report.findings.filter(
    (finding) => (!byNamespace || (finding.workload && isNamespace(finding.workload.namespace))) && (isPool(finding.pool) || names.has(finding.pool ?? undefined)),
  );
  const exceptions = report.rules
    .filter((rule) => (rule.expires || rule.reason) && (!rule.pool || entries.has(rule.pool)) && (!byNamespace || granted.has(rule)))
    .sort((a, b) => (a.expires ?? "z").localeCompare(b.expires ?? "z"));
  const misplacedByPool = Map.groupBy(findings.filter((finding) => finding.kind === "misplaced"), (finding) => finding.pool);
  return { isNamespace, byNamespace, rows, pools, findings, misplacedByPool, exceptions };
}

function totals({ byNamespace, pools, findings, exceptions }) {
  // A node can be in two pools.
  const nodes = [...new Map(pools.flatMap((pool) => pool.nodes).map((node) => [node.name, node])).values()];
  const devices = nodes.flatMap((node) => Object.values(node.accelerators));
  const [used, free] = [sum(devices.map((device) => device.used)), sum(devices.map((device) => device.free))];
  const misplaced = findings.filter((finding) => finding.kind === "misplaced");
  const pods = new Set(misplaced.flatMap((finding) => finding.pods.map((pod) => `${finding.workload.namespace}/${pod}`))).size;
  const denied = new Set(findings.filter((finding) => finding.kind === "denied").map((finding) => JSON.stringify(finding.workload))).size;
  const ending = exceptions.filter((rule) => rule.expires && !rule.hasExpired && Date.parse(rule.expires) - Date.parse(report.time) <= 7 * DAY).length;
  const tile = (value, label, tone) => element(tone ? `div.card.${tone}` : "div.card", element("b", value), element("span.dim", label));
  return element(
    "section.totals",
    tile(number(nodes.length), `nodes, in ${count(pools.filter((pool) => pool.name).length, "pool")}`),
    used + free > 0 && tile(`${number(used)} of ${number(used + free)}`, `accelerators in use${byNamespace ? ", by anyone" : ""}`),
    tile(number(pods), pods === 1 ? "pod is misplaced" : "pods are misplaced", pods ? "red" : "green"),
    tile(number(denied), `${denied === 1 ? "workload" : "workloads"} would be denied`, denied ? "red" : "green"),
    tile(number(ending), `${ending === 1 ? "exception ends" : "exceptions end"} within a week`, ending && "amber"),
  );
}

function poolCard(pool, { isNamespace, misplacedByPool }) {
  const misplaced = sum((misplacedByPool.get(pool.name) ?? []).map((finding) => finding.pods.length));
  const users = Object.entries(pool.namespaces).sort((a, b) => held(b[1]) - held(a[1]) || b[1].pods - a[1].pods);
  const [resources, heaviest] = [Object.entries(pool.accelerators), withColours(pool)];
  const coloured = (name, namespace) => {
    const made = element(name);
    made.style.setProperty("--colour", COLOURS.at(heaviest.indexOf(namespace)));
    return made;
  };
  const bar = ([resource, { used, free }]) => {
    const part = ([namespace, usage]) => {
      const made = coloured("i", namespace);
      made.style.width = `${(100 * usage.accelerators[resource]) / (used + free)}%`;
      made.title = `${namespace}: ${usage.accelerators[resource]}`;
      return made;
    };
    const shares = users.filter(([, usage]) => usage.accelerators[resource]);
    const [named, others] = [shares.filter(([name]) => heaviest.includes(name)), shares.filter(([name]) => !heaviest.includes(name))];
    const rest = ["Others", { accelerators: { [resource]: sum(others.map(([, usage]) => usage.accelerators[resource])) } }];
    return element(
      "div",
      element("p.split", element("code", resource), element("span", `${number(used)} used`, element("span.dim", `, ${number(free)} free`))),
      element("div.bar", named.map(part), others.length > 0 && part(rest)),
    );
  };
  const shown = users.filter(([name]) => isNamespace(name));
  const ofNamespace = ([name, usage]) =>
    row([resources.length > 0 && (held(usage) ? coloured("i.swatch", name) : element("i.swatch")), name], ...(resources.length ? [number(held(usage))] : []), number(usage.pods));
  const ofNode = (node) => {
    const devices = Object.values(node.accelerators).map(({ used, free }) => `${used} of ${used + free}`);
    return row(node.name, ...(resources.length ? [devices.join(", ")] : []), number(node.pods));
  };
  const columns = [...(resources.length ? ["Accelerators"] : []), "Pods"];
  const rules = pool.entry ? [...(rulesByEntry.get(pool.entry) ?? []), ...(rulesByEntry.get(null) ?? [])] : [];
  return element(
    "article.card.pool",
    element(
      "div",
      element(
        "div.heading",
        element("h3", titleOf(pool.name)),
        misplaced > 0 && tag(`${number(misplaced)} misplaced`, "red"),
        pool.mode && pool.mode !== "Enforce" && tag(`${pool.mode} mode`, "amber"),
        pool.isReserved ? tag("Reserved", "blue") : tag(pool.isDefault ? "Default" : "Open"),
      ),
      element("p.dim", `${count(pool.nodes.length, "node")}, ${count(pool.pods, "pod")}`),
    ),
    resources.map(bar),
    shown.length > 0 && element("div", table(["Namespace", ...columns], shown, 5, ofNamespace)),
    rules.length > 0 && details(`Who may enter: ${count(rules.length, "rule")}`, () => rules.map((rule) => describeRule(rule, pool.value))),
    details("Nodes", () => [
      [pool.selector, ...pool.taints].filter(Boolean).map((text) => element("p", element("code", text))),
      table(["Node", ...columns], pool.nodes, 20, ofNode),
    ]),
  );
}

function poolCards(selection) {
  // The shared pools come before those of each team, and in both, what needs attention or costs most.
  const weight = (pool) => [!pool.value, pool.misplacedPods > 0, Object.keys(pool.accelerators).length > 0, pool.name && pool.name !== "controlPlane", pool.nodes.length > 0];
  const rank = (pool) => weight(pool).reduce((total, holds) => 2 * total + Boolean(holds), 0);
  const cards = element("div.pools");
  return [cards, paged(cards, selection.pools.toSorted((a, b) => rank(b) - rank(a)), 12, (pool) => poolCard(pool, selection))];
}

function matrixCell(access, entry) {
  const [pool] = poolsByEntry.get(entry);
  const byKind = Map.groupBy(access.grantsByEntry.get(entry) ?? [], (grant) => report.rules[grant.rule].by);
  const button = ([by, grants]) => {
    const rules = grants.map((grant) => report.rules[grant.rule]);
    const isTemporary = rules.every((rule) => rule.expires);
    const last = rules.map((rule) => rule.expires).sort().at(-1);
    const text = by === "route" ? (pool.name === entry ? "Routed" : "Its own") : isTemporary ? `Until ${last.slice(0, 10)}` : "Allowed";
    const made = element(`button.tag.${by === "route" ? "blue" : isTemporary ? "amber" : "green"}`, text);
    made.classList.toggle("some", !grants.some((grant) => grant.isForEveryPod));
    made.onclick = () => {
      const box = element("div.card", element("h3", `${shortList(access.namespaces)} in ${titleOf(entry)}`), rules.map((rule) => describeRule(rule)));
      box.popover = "auto";
      box.ontoggle = (event) => event.newState === "closed" && box.remove();
      document.body.append(box);
      box.showPopover();
    };
    return made;
  };
  const otherwise = accessWithoutRule(access, pool);
  const coversAll = access.grantsByEntry.get(entry)?.some((grant) => grant.isForEveryPod);
  return [[...byKind].map(button), otherwise && !coversAll && tag(otherwise)];
}

function matrix({ rows, pools }) {
  const entries = [...new Set(pools.map((pool) => pool.entry))];
  const listing = element("div.card.listing.matrix");
  const draw = (limit) => {
    const columns = entries.slice(0, limit);
    const mayEnter = (access) => entries.some((entry) => access.grantsByEntry.has(entry) || accessWithoutRule(access, poolsByEntry.get(entry)[0]));
    // With more pools than columns, the namespaces that have rules in these columns come first.
    const hasRules = (access) => columns.some((entry) => access.grantsByEntry.has(entry));
    const sorted = rows.filter(mayEnter).sort((a, b) => hasRules(b) - hasRules(a));
    const ofRow = (access) => {
      const names = access.namespaces.length > 3 ? details(shortList(access.namespaces), () => access.namespaces.join(", ")) : shortList(access.namespaces);
      return row(names, ...columns.map((entry) => matrixCell(access, entry)));
    };
    const more = entries.length > limit && element("button", `Show more pools (${number(entries.length - limit)} left)`);
    if (more) more.onclick = () => draw(2 * limit);
    listing.replaceChildren(element("div", table(["Namespaces", ...columns.map(titleOf)], sorted, 25, ofRow), more));
  };
  draw(10);
  const legend = element(
    "p.legend",
    [tag("Routed", "blue"), " is sent there. ", tag("Allowed", "green"), " may come by its own tolerations. "],
    [tag("Dashed", "some"), " holds for some of its pods. Click one to see the rule. Rules for users and groups are on each pool's card."],
  );
  return [listing, legend];
}

function findingsTable({ findings }) {
  const kinds = { misplaced: "Misplaced", denied: "Would be denied", "no-pods": "Gets no pods" };
  const fix = ({ action, policy, command }, index) => [element("p", index > 0 && element("span.dim", "Or: "), action), (policy ?? command) && element("pre", policy ?? command)];
  const ofFinding = ({ kind, workload, pool, message, pods, fixes }) =>
    row(
      [element("p", workload ? `${workload.namespace}/${workload.name}` : titleOf(pool)), element("span.dim", workload?.kind ?? "Pool")],
      tag(kinds[kind] ?? kind.replaceAll("-", " ").replace(/^./, (first) => first.toUpperCase()), "red"),
      [element("p", message), pods.length > 0 && element("p.dim", pods.length > 3 ? details(shortList(pods), () => pods.join(", ")) : shortList(pods))],
      fixes.map(fix),
    );
  return findings.length ? element("div.card.listing", table(["Where", "Finding", "What is wrong", "Fix"], findings, 20, ofFinding)) : element("p.card.dim", "Nothing is misplaced.");
}

function exceptionsTable({ exceptions }) {
  const ofRule = (rule) => {
    const days = Math.floor((Date.parse(rule.expires) - Date.parse(report.time)) / DAY);
    const left = rule.hasExpired ? tag("Ended", "red") : tag(days ? `${count(days, "day")} left` : "Within a day", ...(days < 7 ? ["amber"] : []));
    return row(rule.pool ? titleOf(rule.pool) : "Every pool", [rule.pods, element("span.dim", ` (${rule.place})`)], rule.reason, rule.expires ? [moment(rule.expires), " ", left] : "No end");
  };
  return exceptions.length ? element("div.card.listing", table(["Pool", "Who", "Reason", "Ends"], exceptions, 20, ofRule)) : element("p.card.dim", "No rule has an end or a reason.");
}

function draw() {
  const selection = select();
  const section = (id, title, contents) => Object.assign(element("section", element("h2", title), contents), { id });
  const parts = selection.pools.length || selection.findings.length
    ? [
        totals(selection),
        section("pools", "Who is on each pool", poolCards(selection)),
        section("access", "Who may enter", matrix(selection)),
        section("findings", "What is misplaced", findingsTable(selection)),
        section("exceptions", "Exceptions", exceptionsTable(selection)),
      ]
    : [element("p.card.dim", "Nothing matches the filters.")];
  document.querySelector("main").replaceChildren(...report.notes.map((note) => element("p.note", note)), ...parts);
}

// The filters are kept in the address, so that a link or a reload shows the same.
const saved = new URLSearchParams(location.hash.slice(1));
for (const [name, names] of [["namespace", namespaceNames], ["pool", poolNames]]) {
  document.getElementById(`${name}-names`).append(...names.slice(0, MAX_SUGGESTIONS).map((text) => new Option(text)));
  inputs[name].value = saved.get(name) ?? "";
  inputs[name].oninput = () => {
    saved.set(name, inputs[name].value);
    history.replaceState(null, "", `#${saved}`);
    draw();
  };
}
const about = [report.namespace && `For namespace ${report.namespace}.`, `Made at ${moment(report.time)}.`, report.source];
document.getElementById("about").append(element("span", about.filter(Boolean).join(" ")));
draw();
