import js from "@eslint/js";

// The type checker knows the globals of Node and of a browser, and so finds what is undefined.
export default [js.configs.recommended, { rules: { "no-undef": "off" } }];
