import { api, ApiError } from "./api.js";
import { boardPage } from "./board/page.js";
import { closeCardDialog, showCardDialog } from "./card/dialog.js";
import { fill, h } from "./dom.js";
import { link, startRouter } from "./router.js";
import { toast } from "./toast.js";
import { signInPage, signUpPage } from "./views/auth.js";
import { siteHeader } from "./views/header.js";
import { homePage } from "./views/home.js";

const root = document.getElementById("app");
let latestRender = 0;

async function loadPage(route, user) {
  if (!user) {
    return { main: route.path === "/sign-in" ? signInPage() : signUpPage() };
  }
  if (route.boardId) {
    return boardPage(route);
  }
  if (route.path === "/") {
    return { main: await homePage() };
  }
  throw new ApiError("That page does not exist.");
}

function problemPage(error) {
  if (!(error instanceof ApiError)) {
    throw error;
  }
  return {
    main: h(
      "main",
      { class: "home" },
      h("h1", {}, error.message),
      link("/", {}, "Back to your boards"),
    ),
  };
}

async function render(route) {
  const thisRender = ++latestRender;
  const { user } = await api("GET", "/session");
  const page = await loadPage(route, user).catch(problemPage);
  if (thisRender !== latestRender) {
    return;
  }
  const focusedId = document.activeElement.id;
  const scrollLeft = root.querySelector(".lanes")?.scrollLeft ?? 0;
  fill(root, siteHeader(user), page.main);
  root.querySelector(".lanes")?.scrollTo(scrollLeft, 0);
  if (page.card) {
    showCardDialog(page.board, page.card);
  } else {
    closeCardDialog();
  }
  if (focusedId) {
    document.getElementById(focusedId)?.focus();
  }
}

function reportFailure(event) {
  if (event.reason instanceof ApiError) {
    event.preventDefault();
    toast(event.reason.message);
  }
}

window.addEventListener("unhandledrejection", reportFailure);
startRouter(render);
