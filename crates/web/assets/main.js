/// <reference lib="dom" />

import { signIn } from "./api.js";
import { handleComments } from "./comments.js";
import { handleComposers } from "./composer.js";
import { handleEditor } from "./editor.js";
import { handleForms } from "./forms.js";
import { handleKeys } from "./keys.js";
import { follow } from "./live.js";
import { handleSearch } from "./search.js";
import { keepTimes } from "./times.js";
import { handleToolpacks } from "./toolpacks.js";
import { followTranscript } from "./transcript.js";
import { handleWork } from "./work.js";

signIn();
keepTimes();
handleForms();
handleKeys();
followTranscript();
handleComposers();
handleWork();
handleComments();
handleSearch();
handleToolpacks();
handleEditor();
follow();
