export class ApiError extends Error {}

/** Fetch a path under /api, and throw an ApiError unless it succeeds. */
export async function send(path, options) {
  const response = await fetch(`/api${path}`, options);
  if (!response.ok) {
    const problem = await response.json();
    throw new ApiError(problem.error);
  }
  return response;
}

/** Call the JSON API. */
export async function api(method, path, data) {
  const response = await send(path, {
    method,
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(data),
  });
  return response.json();
}
