// Loads every test into one process, so that they share a browser.

import "./approvals.test.js";
import "./chat.test.js";
import "./docs.test.js";
import "./history.test.js";
import "./page.test.js";
import "./servers.test.js";
import "./sign-in.test.js";
import "./tools.test.js";
