import js from "@eslint/js";

const globals = { console: "readonly", fetch: "readonly", process: "readonly", URL: "readonly", URLSearchParams: "readonly" };

export default [js.configs.recommended, { languageOptions: { globals } }];
