// Package result lets a plugin judge what the upstream answers.
//
// It is apart from package guest because importing it adds the toolgate_v1_check_result export,
// and the gateway then holds back each result until the plugin has seen it.
package result

import (
	"github.com/toolgate-mcp/toolgate/sdk/guest"
	"github.com/toolgate-mcp/toolgate/sdk/guest/internal/abi"
)

// Register makes rule the judge of results, which it finds in [guest.Call.Result]. Call it from init
// or, if the rule needs the config, from the function given to [guest.RegisterWithConfig].
// The plugin needs a rule for calls too.
func Register(rule guest.Rule) {
	if abi.CheckResult != nil {
		panic("result: a plugin registers one result rule, and this is its second")
	}
	abi.CheckResult = rule.Judge
}
