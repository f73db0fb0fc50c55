import js from "@eslint/js";

// Users' text must stay text, so nothing may parse a string as HTML.
const htmlParsers = ["innerHTML", "outerHTML", "insertAdjacentHTML"];

export default [
  js.configs.recommended,
  {
    // The scheduler joins the files into one script. tsc checks the names that they share.
    languageOptions: { sourceType: "script" },
    rules: {
      "no-undef": "off",
      "no-unused-vars": ["error", { vars: "local", argsIgnorePattern: "^_" }],
      "no-restricted-properties": ["error", ...htmlParsers.map((property) => ({ property }))],
      eqeqeq: ["error", "smart"],
      "prefer-const": "error",
    },
  },
];
