const token = new URLSearchParams(location.search).get("token");
const find = selector => document.querySelector(selector);
const percent = share => share === null ? "not known" : `${Math.round(100 * share)}%`;
const points = share => `${share < 0 ? "−" : "+"}${Math.abs(100 * share).toFixed(1)}`;

// Text is only ever appended as text, so a home's name cannot become markup.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function say(text) {
  Object.assign(find("#message"), {textContent: text, hidden: !text});
}
addEventListener("unhandledrejection", event => say(event.reason.message));

async function ask(name, query = {}, body = undefined) {
  const response = await fetch(`/api/${name}?${new URLSearchParams(query)}`, {
    method: body ? "POST" : "GET",
    headers: {"X-Token": token, "Content-Type": "application/json"},
    body: JSON.stringify(body),
  }).catch(() => { throw new Error("hpe review has stopped. Start it again, and open its new address."); });
  if (!response.ok) throw new Error((await response.json()).error);
  const isImage = response.headers.get("Content-Type").startsWith("image/");
  return isImage ? response.blob() : response.json();
}

function showImage(image, blob) {
  URL.revokeObjectURL(image.src);
  image.src = URL.createObjectURL(blob);
}

async function panel() {
  const {days, homes, counted} = await ask("panel");
  const troubled = homes.filter(home => home.problems.length).length;
  find("#panel-summary").textContent = !days.length ? "Nothing has been aggregated yet." :
    `${homes.length} homes from ${days[0]} to ${days.at(-1)}. With a problem: ${troubled}.`;
  const heading = (title, texts) => element("tr", {}, element("th", {}, title),
    ...texts.map(text => element("th", {className: "date"}, text)), element("th"));
  find("#panel thead").replaceChildren(
    heading("Day", days.map(day => +day.slice(8))), heading("Homes counted", counted));
  const square = (hours, day) => element("td", {className: "date"}, element("i", {
    className: `day ${!hours ? "" : hours[0] >= 0.9 * hours[1] ? "good" : "poor"}`,
    title: `${days[day]}: ${hours ? `${hours[0].toFixed(2)} of ${hours[1].toFixed(2)} hours` : "nothing"}`,
  }));
  find("#panel tbody").replaceChildren(...homes.map(({home, hours, problems}) => element("tr", {},
    element("td", {}, element("a", {href: `#home/${encodeURIComponent(home)}`}, home)),
    ...hours.map(square), element("td", {className: "problem"}, problems.join(", ")))));
}

function mark(label, className, [left, top, width, height]) {
  const made = element("div", {className}, element("span", {}, label));
  for (const [side, share] of Object.entries({left, top, width, height})) made.style[side] = `${100 * share}%`;
  return made;
}

async function home(name) {
  let shown = await ask("home", {home: name}), people = [], latest = 0;
  const camera = find("#camera"), second = find("#second"), recording = find("#recording");
  const zoneMark = (label, [left, top, right, bottom]) => mark(label, "zone", [left, top, right - left, bottom - top]);

  function draw(...dragged) {
    find("#marks").replaceChildren(
      ...shown.manifest_zones.map(zone => zoneMark("zone of the manifest", zone)),
      ...[...shown.zones, ...dragged].map((zone, index) => zoneMark(`zone ${index + 1}`, zone)),
      ...people.map(({label, xywh}) => mark(label, label === "counted" ? "counted" : "aside", xywh)));
    find("#zones").replaceChildren(...shown.zones.map((zone, index) => element("li", {}, `Zone ${index + 1} `,
      element("button", {onclick: () => save(shown.zones.filter(other => other !== zone))}, "Remove"))));
    find("#pending").hidden = shown.is_applied;
  }

  async function save(zones) {
    shown = await ask("zones", {}, {home: name, zones: zones.map(zone => zone.join(" ")).join(";")});
    draw();
  }

  async function look() {
    const query = {recording: recording.value, second: second.value}, request = ++latest;
    find("#time").value = `${second.value} s`;
    say("");
    const [picture, found] = await Promise.all([ask("picture", query), ask("people", query)]);
    if (request !== latest) return;
    showImage(find("#camera img"), picture);
    people = found;
    draw();
  }

  function place(event) {
    const {left, top, width, height} = camera.getBoundingClientRect();
    return [(event.clientX - left) / width, (event.clientY - top) / height].map(share => Math.min(1, Math.max(0, share)));
  }

  camera.onpointerdown = down => {
    const [x, y] = place(down);
    const zoneTo = ([toX, toY]) => [Math.min(x, toX), Math.min(y, toY), Math.max(x, toX), Math.max(y, toY)];
    camera.setPointerCapture(down.pointerId);
    camera.onpointermove = move => draw(zoneTo(place(move)));
    camera.onpointerup = up => {
      const zone = zoneTo(place(up));
      camera.onpointermove = camera.onpointerup = null;
      if (zone[2] - zone[0] > 0.01 && zone[3] - zone[1] > 0.01) save([...shown.zones, zone]); else draw();
    };
  };
  find("#home h1").textContent = name;
  find("#camera img").removeAttribute("src");
  find("#verdicts").replaceChildren(...shown.verdicts.flatMap(([subject, isGood, text]) =>
    [element("dt", {className: isGood ? "" : "bad"}, subject), element("dd", {}, text)]));
  recording.replaceChildren(...shown.recordings.map(([id]) => element("option", {value: id}, id)));
  recording.onchange = () => {
    second.max = Math.max(0, Math.floor(shown.recordings[recording.selectedIndex][1]) - 1);
    second.value = second.max >> 1;
    return look();
  };
  second.onchange = look;
  draw();
  await recording.onchange();
}

function coding() {
  const form = find("#coding form"), missed = find("#missed"), passed = new Set(), answered = [];
  const isMissed = () => missed.ariaPressed === "true";
  let coder, coded = 0, waiting = [], current = null, isBusy = false;
  // The next clips load while this one plays. A failure is shown when its turn comes.
  const load = clip => ({clip, blob: ask("clip", {clip}).catch(error => error)});

  async function refill() {
    const {clips, coded: count} = await ask("clips", {}, {coder, passed: [...passed]});
    coded = Math.max(coded, count);
    for (const clip of clips.filter(clip => !passed.has(clip))) {
      passed.add(clip);
      waiting.push(load(clip));
    }
  }

  async function next() {
    current = null;
    while (!current) {
      if (!waiting.length) await refill(); else if (waiting.length === 4) refill();
      if (!waiting.length) break;
      const first = waiting.shift(), blob = await first.blob;
      if (blob instanceof Error) { say(`A clip was passed over. ${blob.message}`); continue; }
      showImage(find("#clip img"), blob);
      current = first;
    }
    missed.ariaPressed = "false";
    find("#clip").hidden = !current;
    find("#coded").textContent = `${coded} coded`;
    if (!current) say("There is no more to code. Clips need viewers, and recordings that are still in place.");
  }

  async function press(button) {
    if (button === missed) { missed.ariaPressed = String(!isMissed()); return; }
    const isUndo = button.id === "undo", item = isUndo ? answered.at(-1) : current;
    if (!item || isBusy) return;
    isBusy = true;
    try {
      await ask("code", {}, {coder, clip: item.clip, answer: button.dataset.answer ?? "", missed: isMissed()});
      say("");
      coded += isUndo ? -1 : 1;
      if (isUndo) waiting.unshift(answered.pop(), ...(current ? [current] : [])); else answered.push(item);
      await next();
    } finally {
      isBusy = false;
    }
  }

  form.hidden = false;
  find("#desk").hidden = true;
  find("#coder").focus();
  form.onsubmit = async event => {
    event.preventDefault();
    coder = find("#coder").value;
    await next();
    form.hidden = true;
    find("#desk").hidden = false;
  };
  const buttons = [...find("#keys").children];
  for (const button of buttons) button.onclick = () => press(button);
  onkeydown = event => {
    const button = buttons.find(button => button.dataset.key === event.key.toLowerCase());
    if (button && form.hidden && !(event.repeat || event.ctrlKey || event.metaKey || event.altKey)) press(button);
  };
}

async function agreement() {
  const found = await ask("agreement"), kappa = value => value?.toFixed(2) ?? "not known";
  find("#bias").textContent = found.bias === null ? "No clip of a person has been coded yet." :
    `hpe's rate less the coders' is ${points(found.bias)} points` +
    (found.bias_low === null ? ". " : ` (95% interval: ${points(found.bias_low)} to ${points(found.bias_high)}). `) +
    (found.clips < found.needed ? `Reports state this once ${found.needed} clips are coded.` : "The next report states this.");
  const rows = {
    "Clips that could be told": found.clips, "Homes": found.homes, "Coders": found.coders,
    "Attention rate, by hpe": percent(found.found_rate),
    "Attention rate, by the coders": percent(found.coded_rate),
    "Sensitivity: watchers whom hpe found watching": percent(found.sensitivity),
    "Specificity: others whom hpe found not watching": percent(found.specificity),
    "Kappa of hpe with the coders": kappa(found.kappa),
    "Kappa between coders": kappa(found.kappa_between_coders),
    "Viewers who were not a person": percent(found.not_a_person),
    "Clips in which someone was missed": percent(found.missed),
  };
  find("#agreement tbody").replaceChildren(...Object.entries(rows).map(([what, value]) =>
    element("tr", {}, element("td", {}, what), element("th", {}, value))));
}

function route() {
  const [wanted, name = ""] = location.hash.slice(1).split("/"), views = {panel, home, coding, agreement};
  const view = Object.hasOwn(views, wanted) ? wanted : "panel";
  onkeydown = null;
  say("");
  for (const section of document.querySelectorAll("section")) section.hidden = section.id !== view;
  for (const link of document.querySelectorAll("nav a")) link.classList.toggle("current", link.hash === `#${view}`);
  views[view](decodeURIComponent(name));
}
addEventListener("hashchange", route);
route();
