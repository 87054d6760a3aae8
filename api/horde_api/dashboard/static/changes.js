// The buttons that freeze, restart and delete the chosen question.

import { questionPath, request } from "./api.js";
import { forgetHistory, refreshDetail, shownQuestion, withoutPolling } from "./detail.js";
import { notify } from "./notice.js";
import { tolerate } from "./session.js";
import { byId, write } from "./shared/dom.js";
import { isFleet } from "./status.js";
import { refreshTable, reorderTable } from "./table.js";

export function confirmed(text, verb) {
  const dialog = byId("confirm");
  write(byId("confirm-text"), text);
  write(byId("confirm-yes"), verb);
  dialog.returnValue = "no";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true });
  });
}

const patch = (name, body) => request("PATCH", questionPath(name), { body });

const freeze = ({ name, status }) => patch(name, { frozen: status !== "frozen" });

async function restart({ name }) {
  if (!(await confirmed(`Restart ${name}? It forgets all it has learned${isFleet() ? ", for every robot" : ""}.`, "Restart"))) return;
  await patch(name, { restart: true });
  forgetHistory();
}

async function remove({ name }) {
  if (!(await confirmed(`Delete ${name}${isFleet() ? " for every robot" : ""}, with all it has learned?`, "Delete"))) return;
  await withoutPolling(() => request("DELETE", questionPath(name)));
  reorderTable();
}

export function startChanges() {
  for (const [id, change] of Object.entries({ freeze, restart, delete: remove })) {
    byId(id).addEventListener("click", async () => {
      const question = shownQuestion();
      await change(question).catch((error) => {
        tolerate(error);
        notify(`Could not ${id} ${question.name}: ${error.message}`);
      });
      refreshDetail();
      refreshTable();
    });
  }
}
