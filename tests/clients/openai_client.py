"""Runs four turns through the official package, and resends the whole history in each.

The arguments are the server's URL and its token.
"""

import sys

import openai

url, token = sys.argv[1:]
client = openai.OpenAI(base_url=f"{url}/v1", api_key=token, max_retries=0)
assert [model.id for model in client.models.list()] == ["default"]
assert client.models.retrieve("default").id == "default"

messages = [{"role": "system", "content": "Be brief."}]
for turn, text in enumerate(["I like tea", "và cà phê", "three", "four"]):
    messages.append({"role": "user", "content": [{"type": "text", "text": text}] if turn == 2 else text})
    if turn % 2:
        with client.chat.completions.stream(model="default", messages=messages, stream_options={"include_usage": True}) as stream:
            completion = stream.get_final_completion()
    else:
        completion = client.chat.completions.create(model="default", messages=messages, temperature=0)
    choice = completion.choices[0]
    # If the review has finished by now, a note on what it saved comes before the user's words.
    assert choice.message.content.startswith("You said ") and choice.message.content.endswith(text), completion
    assert choice.finish_reason == "stop", completion
    assert completion.usage.total_tokens > 0
    messages.append(choice.message)

for key, model, expected in [("wrong", "default", openai.AuthenticationError), (token, "gpt-4", openai.NotFoundError)]:
    try:
        client.with_options(api_key=key).chat.completions.create(model=model, messages=messages[:2])
    except expected as error:
        assert error.body["message"]
    else:
        raise AssertionError(f"no {expected}")
