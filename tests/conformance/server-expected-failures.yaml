# The MCP endpoint passes every scenario that a revision requires.
#
# The suite also runs these, without scoring them, and the run does not hold toolmux to them:
#   tasks-*              an optional extension that toolmux does not offer
#   server-sse-polling   needs a tool that closes its HTTP stream, and the fixture speaks stdio
server: []
