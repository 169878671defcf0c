const element = (id) => document.getElementById(id);

document.querySelector("form").addEventListener("submit", (event) => {
  event.preventDefault();
  element("answer").textContent = "";
  element("ask").disabled = true;
  window.model.ask(element("question").value);
});

element("stop").addEventListener("click", () => window.model.stop());

window.model.onEvent((event) => {
  element("status").textContent = event.message ?? "";
  // As a text node: a model can be led to write any markup.
  if (event.type === "text") element("answer").append(event.text);
  if (event.type === "done" || event.type === "error") element("ask").disabled = false;
});
