/** Maps a method and a path to a handler. A `:name` segment matches an integer id. */
export class Router {
  #routes = [];

  add(method, pattern, handler, options = {}) {
    const source = pattern.replace(/:(\w+)/g, "(?<$1>\\d+)");
    this.#routes.push({
      method,
      expression: new RegExp(`^${source}$`),
      handler,
      options,
    });
  }

  match(method, pathname) {
    for (const route of this.#routes) {
      const found = route.method === method && route.expression.exec(pathname);
      if (found) {
        const params = {};
        for (const [name, value] of Object.entries(found.groups ?? {})) {
          params[name] = Number(value);
        }
        return { handler: route.handler, options: route.options, params };
      }
    }
    return null;
  }
}
