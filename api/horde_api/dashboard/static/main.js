import { startArena } from "./arena.js";
import { startAsking } from "./ask.js";
import { startDetail } from "./detail.js";
import { startOverview } from "./overview.js";
import { startSensors } from "./sensors.js";
import { connect } from "./session.js";
import { startTable } from "./table.js";

startOverview();
startTable();
startDetail();
startAsking();
startSensors();
startArena();
connect();
