package main

import (
	"context"
	"net/http"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func newGoSDKClient(steps progress) *mcp.Client {
	client := mcp.NewClient(&mcp.Implementation{Name: "toolgate-peer", Version: "1"}, &mcp.ClientOptions{
		ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			return &mcp.ElicitResult{Action: "accept", Content: filledForm()}, nil
		},
		CreateMessageHandler: func(context.Context, *mcp.CreateMessageRequest) (*mcp.CreateMessageResult, error) {
			return &mcp.CreateMessageResult{Role: "assistant", Model: "none", Content: &mcp.TextContent{Text: sampledText}}, nil
		},
		ProgressNotificationHandler: func(_ context.Context, r *mcp.ProgressNotificationClientRequest) {
			if r.Params.ProgressToken == "steps" {
				steps <- r.Params.Progress
			}
		},
	})
	client.AddRoots(&mcp.Root{URI: listedRoot})
	return client
}

func visitWithGoSDK(ctx context.Context, web *http.Client, t target, legacy bool) (v visit, err error) {
	var options mcp.ClientSessionOptions
	if legacy {
		options.ProtocolVersion = "2025-11-25"
	}
	steps := make(progress, 16)
	session, err := newGoSDKClient(steps).Connect(ctx, &mcp.StreamableClientTransport{Endpoint: t.URL, HTTPClient: web}, &options)
	if err != nil {
		return v, err
	}
	v.Revision = session.InitializeResult().ProtocolVersion
	for tool, err := range session.Tools(ctx, nil) {
		if err != nil {
			return v, err
		}
		v.Tools = append(v.Tools, tool.Name)
	}
	for _, c := range t.Calls {
		params := &mcp.CallToolParams{Name: c.Name, Arguments: c.Arguments}
		if c.Progress {
			params.Meta = mcp.Meta{"progressToken": "steps"}
		}
		v.Outcomes = append(v.Outcomes, steps.outcome(session.CallTool(ctx, params)))
	}
	return v, session.Close()
}
