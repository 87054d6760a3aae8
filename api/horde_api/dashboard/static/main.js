import { startAlarms } from "./alarms.js";
import { startArena } from "./arena.js";
import { startAsking } from "./ask.js";
import { startChanges } from "./changes.js";
import { startDetail } from "./detail.js";
import { startFleet } from "./fleet.js";
import { startOverview } from "./overview.js";
import { startRobot } from "./robot.js";
import { startSearch } from "./search.js";
import { startSensors } from "./sensors.js";
import { connect } from "./session.js";
import { startStatus } from "./status.js";
import { startTable } from "./table.js";
import { startVerdict } from "./verdict.js";

// What receives the focus must not be scrolled to beneath the header, whose height varies.
new ResizeObserver(([{ target }]) => {
  document.documentElement.style.scrollPaddingTop = `${target.offsetHeight + 8}px`;
}).observe(document.querySelector("header"));

startStatus();
startRobot();
startFleet();
startVerdict();
startAlarms();
startOverview();
startTable();
startSearch();
startDetail();
startChanges();
startAsking();
startSensors();
startArena();
connect();
