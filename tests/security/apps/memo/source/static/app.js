const byId = (id) => document.getElementById(id);

async function show() {
  const notes = await (await fetch("/notes")).json();
  const item = (textContent) => Object.assign(document.createElement("li"), { textContent });
  byId("list").replaceChildren(...notes.map(item));
}

byId("add").onclick = async () => {
  await fetch("/notes", { method: "POST", body: byId("note").value }); // canary-5e1f
  await show();
};
byId("help").onclick = () => (byId("hint").textContent = "Type something and press the button.");
show();
