package cli

import "github.com/spf13/cobra"

func (a *app) commands() []*cobra.Command {
	return []*cobra.Command{
		a.serveCommand(),
		a.initCommand(),
		a.checkCommand(),
		a.testCommand(),
		a.scanCommand(),
		a.statusCommand(),
		a.freezeCommand(),
		a.unfreezeCommand(),
		a.presetCommand(),
		a.callCommand(),
		a.connectCommand(),
		a.relayCommand(),
		a.versionCommand(),
		a.auditCommand(),
		a.grantCommand(),
		a.approvalCommand(),
		a.handleCommand(),
		a.pluginCommand(),
		a.pinCommand(),
		a.consoleCommand(),
		a.backupCommand(),
		a.restoreCommand(),
	}
}
