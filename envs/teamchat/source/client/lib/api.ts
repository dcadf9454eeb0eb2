type Method = "GET" | "POST" | "PUT" | "PATCH" | "DELETE";

/** Calls the server. A Blob is sent as it is, and any other body as JSON. */
export async function api<T = unknown>(
  method: Method,
  path: string,
  body?: object,
): Promise<T> {
  const raw = body instanceof Blob;
  const response = await fetch(`/api${path}`, {
    method,
    headers: {
      "Content-Type": raw ? "application/octet-stream" : "application/json",
    },
    body: raw ? body : JSON.stringify(body),
  });
  const result = await response.json();
  if (!response.ok) {
    throw new Error(result.error);
  }
  return result;
}

export function errorMessage(error: unknown): string {
  return error instanceof Error ? error.message : "Something went wrong.";
}
