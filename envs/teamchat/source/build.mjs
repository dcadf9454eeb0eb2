import { fileURLToPath } from "node:url";
import { build } from "esbuild";

await build({
  absWorkingDir: fileURLToPath(new URL(".", import.meta.url)),
  entryPoints: ["client/main.tsx"],
  outfile: "dist/app.js",
  bundle: true,
  format: "iife",
  target: "es2022",
  jsx: "automatic",
  sourcemap: "linked",
  minify: false,
  define: { "process.env.NODE_ENV": '"production"' },
  logLevel: "warning",
});
