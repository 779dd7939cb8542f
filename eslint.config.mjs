import js from "@eslint/js";

// tsc reports undefined names.
export default [js.configs.recommended, { rules: { "no-undef": "off" } }];
