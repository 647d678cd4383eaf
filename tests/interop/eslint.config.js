import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["**/target/"] },
  js.configs.recommended,
  { files: ["tests/**"], languageOptions: { globals: globals.node } },
  { files: ["mock-server/**"], languageOptions: { globals: globals.browser } },
];
