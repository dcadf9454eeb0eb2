"""The toy's teacher. It knows the form of a repair, but every second attempt is incorrect."""

import json
import re
from collections import Counter

from pd_gym.policies.chat import Reply
from pd_gym.spec.run import Usage

OPERATORS = {"Add": "+", "Subtract": "-", "Multiply": "*", "Divide": "/"}


class Guesser:
    def __init__(self):
        self.attempt_counts = Counter()

    async def complete(self, messages, tools):
        name, arguments = "submit", {}
        if len(messages) == 2:
            statement = messages[1]["content"]
            self.attempt_counts[statement] += 1
            attempt_count, operand = (
                self.attempt_counts[statement],
                int(re.search(r"\d", statement)[0]),
            )
            correct_operator = OPERATORS[statement.split()[0]]
            wrong_operators = [
                operator for operator in OPERATORS.values() if operator != correct_operator
            ]
            operator = (
                correct_operator
                if attempt_count % 2
                else wrong_operators[(operand + attempt_count // 2) % len(wrong_operators)]
            )
            name = "edit"
            arguments = {"path": "ops.js", "old": "null", "new": f"n {operator} {operand}"}
        function = {"name": name, "arguments": json.dumps(arguments)}
        call = {"id": name, "type": "function", "function": function}
        return Reply({"role": "assistant", "content": "", "tool_calls": [call]}, Usage())
