import { api } from "../api.js";
import { h } from "../dom.js";
import { field, form, submitButton } from "../forms.js";
import { link, navigate } from "../router.js";
import { toast } from "../toast.js";

function credentialFields() {
  return [
    field("Username", h("input", { name: "username" })),
    field("Password", h("input", { name: "password", type: "password" })),
  ];
}

async function signUp(values) {
  const { user } = await api("POST", "/users", values);
  await navigate("/");
  toast(`Welcome to Laneway, ${user.username}`);
}

export function signUpPage() {
  return h(
    "main",
    { class: "auth" },
    h("h1", {}, "Create your account"),
    h("p", { class: "muted" }, "Keep every plan moving, one card at a time."),
    form(
      { class: "editor" },
      signUp,
      credentialFields(),
      submitButton("Sign up"),
    ),
    link("/sign-in", {}, "I already have an account"),
  );
}

async function signIn(values) {
  const { user } = await api("POST", "/session", values);
  await navigate("/");
  toast(`Welcome back, ${user.username}`);
}

export function signInPage() {
  return h(
    "main",
    { class: "auth" },
    h("h1", {}, "Sign in to Laneway"),
    form(
      { class: "editor" },
      signIn,
      credentialFields(),
      submitButton("Sign in"),
    ),
    link("/", {}, "Create an account"),
  );
}
