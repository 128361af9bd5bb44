# Scenarios of 2026-07-28 that cannot pass when the server behind toolmux speaks 2025-11-25. Such a
# server learns its client's capabilities once, from toolmux, and sends questions that have no keys.
#
# These input-required-result scenarios are not run:
#   basic-elicitation         expects the key `user_name`, which the server cannot choose
#   ignore-extra-params       answers by that key, before any question was asked
#   basic-list-roots          the server is shared, so it is not offered one client's roots
#   multiple-input-requests   needs roots too, and three questions in one round
#   capability-check          the server elicits; this client cannot answer, so the owner is asked
server:
  # The server believes that it may sample. It reports toolmux's refusal with a code of its own.
  - server-stateless:sep-2575-server-rejects-undeclared-capability
  - server-stateless:sep-2575-missing-capability-http-400
