# The five basic tags of ICSI MRDA
B: {name: Backchannel, group: backchannel}
D: {name: Disruption, group: other}
F: {name: Floor grabber, group: other}
Q: {name: Question, group: question}
S: {name: Statement, group: statement}
