# The acts of `starter`
accept: {name: Accept, group: agreement}
acknowledge: {name: Acknowledge, group: backchannel}
apology: {name: Apology, group: social}
complaint: {name: Complaint, group: statement}
confirm: {name: Ask to confirm, group: question}
decline: {name: Decline, group: disagreement}
escalation: {name: Escalation, group: request}
goodbye: {name: Goodbye, group: social}
greeting: {name: Greeting, group: social}
hold: {name: Hold, group: other}
inform: {name: Inform, group: statement}
offer: {name: Offer, group: statement}
other: {name: Other, group: other}
question: {name: Question, group: question}
request: {name: Request, group: request}
thanks: {name: Thanks, group: social}
