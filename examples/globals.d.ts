// For type-checking jspsych.html, where jsPsych's classic <script> defines this global.

declare const initJsPsych: typeof import("jspsych").initJsPsych;
