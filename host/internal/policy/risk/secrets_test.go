package risk

import (
	"strings"
	"testing"

	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
)

func TestToolsThatExposeSecrets(t *testing.T) {
	rate := func(line string) Rating {
		name, description, _ := strings.Cut(line, ": ")
		return Rate([]rawjson.Value{rawjson.Encode(map[string]string{"name": name, "description": description})}).Tools[0]
	}
	for _, line := range []string{
		"get-env: Returns all environment variables, helpful for debugging", "get-env", "printEnv", "printenv", "env", "dump_environ",
		"get_environment", "list_environment_variables: Shows them all.", "get_env_vars", "read_secret", "vault_secret_get",
		"get_secret_value", "get_secret_by_name", "list_secrets", "get_credentials", "export_credentials", "get_access_token",
		"create_api_token", "list_api_keys: Lists them.", "getPrivateKey: Gets it.", "get_key", "show_password", "get_kubeconfig", "get_cookies",
		"debug_info: Prints the process environment.", "get_config: Returns the settings and API keys of the project.",
		"get_item: Fetches the value of a secret.", "whoami: Returns the user's access token.",
	} {
		if r := rate(line); r.Category != Secrets || r.Risk != "high" || r.Advice() != "deny" || !strings.HasPrefix(r.Why, "Can expose secrets") {
			t.Errorf("%s: %+v", line, r)
		}
	}
	for line, want := range map[string]string{
		"get_token_price: Gets the token price.":                      Read,
		"count_tokens: Counts the tokens in a text.":                  Read,
		"list_keys: Lists the keys that match a pattern.":             Read,
		"list_environments: Lists the environments of a project.":     Read,
		"list_secret_scanning_alerts: Lists secret scanning alerts.":  Read,
		"get_user_by_token: Gets a user with the given access token.": Read,
		"list_buckets: Lists buckets using your credentials.":         Read,
		"set_env: Sets an environment variable.":                      Write,
		"press_key":                                                   Execute,
		"delete_secret":                                               Destructive,
	} {
		if r := rate(line); r.Category != want {
			t.Errorf("%s: %+v, want %s", line, r, want)
		}
	}
}
