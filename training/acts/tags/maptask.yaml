# The moves of the HCRC Map Task
acknowledge: {name: Acknowledge, group: backchannel}
align: {name: Check attention, group: question}
check: {name: Check understanding, group: question}
clarify: {name: Clarify, group: statement}
explain: {name: Explain, group: statement}
instruct: {name: Instruct, group: request}
query_w: {name: Open question, group: question}
query_yn: {name: Yes-no question, group: question}
ready: {name: Ready, group: other}
reply_n: {name: No reply, group: disagreement}
reply_w: {name: Open reply, group: statement}
reply_y: {name: Yes reply, group: agreement}
uncodable: {name: Uncodable, group: other}
