// Prints the tokens that llama.cpp draws for a command line and a request, through its own parsers and chain builder.
//
//   record TABLE PROMPT_TOKEN STEPS REQUEST_JSON [llama.cpp's flags]
//
// TABLE holds float32 logits, a row for each previous token.

#include <fstream>
#include <iostream>

#include "arg.h"
#include "server-schema.h"

// The request parser refers to this part of the server, which no case reaches.
std::map<int, float> parse_lora_request(const json &) { return {}; }

int main(int argc, char **argv) {
    const int own_arguments = 4;
    common_params params;
    if (!common_params_parse(argc - own_arguments, argv + own_arguments, params, LLAMA_EXAMPLE_COMPLETION)) return 1;
    auto loaded = common_init_from_params(params); // Also applies the model's own sampling keys.
    const llama_vocab *vocab = llama_model_get_vocab(loaded->model());
    task_params request =
        server_schema::eval_llama_cmpl_schema(vocab, params, params.sampling.logit_bias_eog, json::parse(argv[4]));
    llama_sampler *chain = common_sampler_get(common_sampler_init(loaded->model(), request.sampling));

    const size_t width = llama_vocab_n_tokens(vocab);
    std::vector<float> table(width * width);
    std::ifstream(argv[1], std::ios::binary).read(reinterpret_cast<char *>(table.data()), table.size() * sizeof(float));

    llama_token token = std::stoi(argv[2]);
    llama_sampler_accept(chain, token);
    for (int step = std::stoi(argv[3]); step > 0; step--) {
        std::vector<llama_token_data> row;
        for (size_t id = 0; id < width; id++) row.push_back({llama_token(id), table[token * width + id], 0.0f});
        llama_token_data_array candidates = {row.data(), width, -1, false};
        llama_sampler_apply(chain, &candidates);
        token = candidates.data[candidates.selected].id;
        llama_sampler_accept(chain, token);
        std::cout << token << ' ';
    }
}
