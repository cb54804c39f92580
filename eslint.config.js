import js from "@eslint/js";

const markup = "A recording's names must stay text. Build elements with dom.js.";

export default [
  { ignores: ["target/"] },
  js.configs.recommended,
  {
    // tsc knows the page's globals, and a test that misspells one fails.
    rules: { "no-undef": "off", eqeqeq: ["error", "always", { null: "ignore" }], "prefer-const": "error" },
  },
  {
    files: ["crates/wavetap-view/page/*.js"],
    rules: {
      "no-eval": "error",
      "no-new-func": "error",
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML", "setHTMLUnsafe", "srcdoc", "write"].map((property) => ({
          property,
          message: markup,
        })),
      ],
    },
  },
];
