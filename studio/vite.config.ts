import { defineConfig } from "vite";

export default defineConfig({
  base: "./",
  build: {
    outDir: process.env.HARNEST_STUDIO_PAGE ?? "../harnest/studio/static",
    emptyOutDir: true,
    license: { fileName: "licenses.md" },
    modulePreload: false,
    chunkSizeWarningLimit: 800,
    // The page's Content-Security-Policy allows no data: URL.
    assetsInlineLimit: 0,
    rolldownOptions: {
      // The files are committed, so their names stay the same from build to build.
      output: { entryFileNames: "studio.js", assetFileNames: "studio[extname]" },
      checks: { moduleLevelDirective: false },
    },
  },
});
