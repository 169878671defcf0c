const { exercise } = require("./exercise.cjs");

exercise(require("mlx-inference")).then((result) => console.log(JSON.stringify(result)));
