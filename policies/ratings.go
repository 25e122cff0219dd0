package policies

import _ "embed"

// Ratings is JSON: the risk category of each tool of the presets' servers.
//
//go:embed ratings/servers.json
var Ratings string
