const $ = (id) => document.getElementById(id);
const make = (tag, properties, ...children) => {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
};

function row(item, at) {
  const on = (verb) => () => send(verb, item.name, at);
  return make("li", { className: "item" },
    make("p", {}, item.name),
    make("p", {}, item.note),
    make("input", { type: "checkbox", ariaLabel: "Bought", checked: item.bought, onclick: on("tick") }),
    make("button", { onclick: on("raise") }, "Raise"),
    make("button", { onclick: on("remove") }, "Remove"));
}

async function draw(request) {
  const items = await (await request).json();
  $("list").replaceChildren(...items.map(row));
}

function send(...change) {
  return draw(fetch("/api/items", { method: "POST", body: JSON.stringify(change) }));
}

$("add").onclick = async () => {
  const name = $("field").value;
  await send("add", name, 0);
  $("field").value = "";
  $("toast").textContent = "Item saved";
};
$("suggest").onclick = () => ($("field").value = "Bread");
$("help").onclick = () => (location.hash = "/help");
draw(fetch("/api/items"));
