package telemetry

import (
	"errors"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
)

// Every name that keel exports. The GenAI and MCP ones follow
// semantic-conventions-genai v0.1.0, which is not stable yet.
const (
	serviceName     attribute.Key = "service.name"
	serviceVersion  attribute.Key = "service.version"
	serviceInstance attribute.Key = "service.instance.id"
	errorType       attribute.Key = "error.type"

	operationName    attribute.Key = "gen_ai.operation.name"
	providerName     attribute.Key = "gen_ai.provider.name"
	agentName        attribute.Key = "gen_ai.agent.name"
	workflowName     attribute.Key = "gen_ai.workflow.name"
	conversationID   attribute.Key = "gen_ai.conversation.id"
	requestModel     attribute.Key = "gen_ai.request.model"
	responseModel    attribute.Key = "gen_ai.response.model"
	inputTokens      attribute.Key = "gen_ai.usage.input_tokens"
	outputTokens     attribute.Key = "gen_ai.usage.output_tokens"
	cacheReadTokens  attribute.Key = "gen_ai.usage.cache_read.input_tokens"
	cacheWriteTokens attribute.Key = "gen_ai.usage.cache_write.input_tokens"
	tokenModality    attribute.Key = "gen_ai.token.modality"
	toolName         attribute.Key = "gen_ai.tool.name"
	toolCallID       attribute.Key = "gen_ai.tool.call.id"

	mcpMethod  attribute.Key = "mcp.method.name"
	mcpVersion attribute.Key = "mcp.protocol.version"
	transport  attribute.Key = "network.transport"
	mcpSession attribute.Key = "mcp.session.id"

	sessionID     attribute.Key = "keel.session.id"
	sessionState  attribute.Key = "keel.session.state"
	projectName   attribute.Key = "keel.project.name"
	nodeID        attribute.Key = "keel.node.id"
	nodeState     attribute.Key = "keel.node.state"
	turnNumber    attribute.Key = "keel.turn.number"
	turnEnding    attribute.Key = "keel.turn.ending"
	firstOutput   attribute.Key = "keel.turn.time_to_first_output"
	costUSD       attribute.Key = "keel.cost.usd"
	costEstimated attribute.Key = "keel.cost.estimated"
	checkResult   attribute.Key = "keel.check.result"
	checkTree     attribute.Key = "keel.check.tree"
	testsPassed   attribute.Key = "keel.check.tests.passed"
	testsFailed   attribute.Key = "keel.check.tests.failed"
)

type instruments struct {
	input, output, cacheRead, cacheWrite, cost, sessions metric.Float64Counter
	turn, firstOutput, tool, check, request              metric.Float64Histogram
}

func newInstruments(meter metric.Meter) (instruments, error) {
	var errs []error
	counter := func(name, unit string) metric.Float64Counter {
		c, err := meter.Float64Counter(name, metric.WithUnit(unit))
		errs = append(errs, err)
		return c
	}
	seconds := func(name string) metric.Float64Histogram {
		h, err := meter.Float64Histogram(name, metric.WithUnit("s"), metric.WithExplicitBucketBoundaries(.01, .05, .1, .5, 1, 5, 10, 30, 60, 300, 900, 3600))
		errs = append(errs, err)
		return h
	}
	const usage = "gen_ai.client.inference.usage."
	all := instruments{
		input: counter(usage+"input_tokens", "{token}"), output: counter(usage+"output_tokens", "{token}"),
		cacheRead: counter(usage+"cache_read.input_tokens", "{token}"), cacheWrite: counter(usage+"cache_write.input_tokens", "{token}"),
		cost: counter("keel.cost", "{USD}"), sessions: counter("keel.sessions.ended", "{session}"),
		turn: seconds("gen_ai.client.invoke_agent.duration"), firstOutput: seconds(string(firstOutput)),
		tool: seconds("gen_ai.execute_tool.duration"), check: seconds("keel.check.duration"), request: seconds("mcp.server.operation.duration"),
	}
	return all, errors.Join(errs...)
}
